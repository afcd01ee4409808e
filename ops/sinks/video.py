"""A video written back in its own container and codec, with its stamps, rotation and sound.

Each block gets an encoder of its own, so the result is the same wherever shards are cut.
"""

import io
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from heapq import merge
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.error import FFmpegError

from ..codecs.video_frame import VideoPicture
from ..errors import RecordingError
from ..keys import digest
from ..sources.recording import Block, Piece, Reader, Recording, Survey
from ..sources.video import open_video, packets
from .files import copy
from .parts import PartWriter, join, with_parts
from .sink import Item, Layout, Order, Output, Publisher, Tally, Writer

_MUXERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".avi": "avi",
    ".webm": "webm",
    ".ts": "mpegts",
}
_QUANTISED = {"qmin": "2", "qmax": "2", "b": "200M"}
_VPX = {"crf": "12", "deadline": "good", "cpu-used": "4", "auto-alt-ref": "0"}
# Near-transparent quality, and no reordered frames, so that blocks can be laid end to end.
_ENCODERS: dict[str, tuple[str, dict[str, str]]] = {
    "h264": ("libx264", {"crf": "15", "preset": "veryfast", "bf": "0"}),
    "hevc": (
        "libx265",
        {"crf": "16", "preset": "veryfast", "x265-params": "bframes=0:log-level=none:pools=4:frame-threads=1:info=0"},
    ),
    "vp8": ("libvpx", _VPX | {"b": "200M"}),
    "vp9": ("libvpx-vp9", _VPX | {"b": "0"}),
    "mpeg4": ("mpeg4", _QUANTISED),
    "mjpeg": ("mjpeg", _QUANTISED),
    **{name: (name, {}) for name in ("ffv1", "huffyuv", "png", "rawvideo")},
}
_THREADS = 4  # fixed, because an encoder's output depends on it


@dataclass(frozen=True)
class _VideoPacking:
    """How a video's frames are encoded."""

    codec: str
    rate: Any
    lossless: bool

    def render(self, item: Item, reader: Reader) -> av.VideoFrame | None:
        if not isinstance(item.picture, VideoPicture):
            return None
        return item.picture.frame if item.pixels is None else item.picture.to_frame(item.pixels, lossless=self.lossless)

    def begin(self, block: Block) -> "_VideoPacker":
        return _VideoPacker(self)


class _VideoPacker:
    """A piece is a small NUT file of numbered frames. Its summary has their real times."""

    def __init__(self, packing: _VideoPacking) -> None:
        self._packing, self._data = packing, io.BytesIO()
        self._container: Any = av.open(self._data, "w", "nut")
        self._summary: dict[str, Any] = {"times": [], "changed": False, "rotation": 0}

    def add(self, item: Item, rendered: av.VideoFrame | None) -> None:
        if rendered is None or item.packet.frame is None:
            return
        try:
            if not self._container.streams:
                self._add_track(rendered, item.packet.content)
            [track] = self._container.streams
            rendered.pts, rendered.time_base, rendered.pict_type = (
                len(self._summary["times"]),
                1 / self._packing.rate,
                0,
            )
            self._container.mux(track.encode(rendered))
        except FFmpegError as error:
            name = item.packet.block.file.name
            raise RecordingError(
                f"{name}: {self._packing.codec} cannot hold these frames; use --layout folder"
            ) from error
        self._summary["times"].append(item.packet.frame.time)
        self._summary["changed"] |= item.pixels is not None

    def _add_track(self, frame: av.VideoFrame, original: av.VideoFrame) -> None:
        encoder, options = _ENCODERS[self._packing.codec]
        track = self._container.add_stream(encoder, self._packing.rate, options)
        track.width, track.height, track.pix_fmt = frame.width, frame.height, frame.format.name
        track.codec_context.thread_count = _THREADS
        self._summary["rotation"] = original.rotation
        if not self._packing.lossless:
            colour = ("colorspace", "color_range", "color_primaries", "color_trc")
            self._summary["colour"] = {name: int(getattr(original, name)) for name in colour}
            for name, value in self._summary["colour"].items():
                setattr(track.codec_context, name, value)

    def finish(self) -> Piece:
        with self._container:
            for track in self._container.streams:
                self._container.mux(track.encode(None))
        return self._summary, self._data.getvalue()


def _retimed(pieces: Iterable[Piece], track: Any, original: Any) -> Iterator[Any]:
    base, step = original.time_base, 1 / (original.guessed_rate or original.average_rate or 30)
    for summary, data in pieces:
        with av.open(io.BytesIO(data), "r", "nut") as piece:
            for time, packet in zip(summary["times"], packets(piece), strict=True):
                packet.stream, packet.time_base, packet.duration = track, base, round(step / base)
                packet.pts = packet.dts = round(time / base / 10**9)
                yield packet


def _passed_on(source: Any, copies: dict[int, Any]) -> Iterator[Any]:
    for packet in packets(source, [source.streams[index] for index in copies]) if copies else ():
        packet.stream = copies[packet.stream.index]
        yield packet


@dataclass
class VideoSink:
    """The sink of a video file."""

    recording: Recording
    order: Order

    def foreseen(self) -> list[Output]:
        [file] = self.recording.files
        name = posixpath.splitext(file.name)[0] + ".mkv" if self.order.lossless else file.name
        return [Output(name, digest(self.order.recipe, file), file)]

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        [output], where = self.foreseen(), self.recording.root / self.recording.name
        with open_video(where) as (_, track):
            codec, rate = track.codec_context.codec.canonical_name, track.guessed_rate or track.average_rate
        if self.order.lossless:
            codec = "ffv1"
        elif codec not in _ENCODERS:
            codec, was = "vp9" if output.name.lower().endswith(".webm") else "h264", codec
            layout.survey.notes.append(f"{where}: {was} is written back as {codec}")
        packing = _VideoPacking(codec, rate or Fraction(30), self.order.lossless)
        return [with_parts(output, range(len(layout.survey.blocks)), layout)], PartWriter(packing)

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        source = self.recording.root / self.recording.name
        changed: list[bool] = []

        def with_frames(pieces: Iterable[Piece]) -> Iterator[Piece]:
            for summary, data in pieces:
                changed.append(summary["changed"])
                if summary["times"]:
                    yield summary, data

        def assemble(pieces: Iterable[Piece], path: Path) -> None:
            filled = with_frames(pieces)
            if first := next(filled, None):
                self._mux(first, filled, _MUXERS[posixpath.splitext(output.name)[1].lower()], path)
            if not first or not (any(changed) or survey.damage):  # encoding again would only lose detail
                copy(source, path)

        join(output, self.order.destination, assemble, tally_of, survey.damage, publisher)

    def _mux(self, first: Piece, rest: Iterator[Piece], muxer: str, path: Path) -> None:
        with ExitStack() as stack:
            source, original = stack.enter_context(open_video(self.recording.root / self.recording.name))
            model = stack.enter_context(av.open(io.BytesIO(first[1]), "r", "nut")).streams.video[0]
            out: Any = stack.enter_context(av.open(str(path), "w", muxer, options={"fflags": "+bitexact"}))
            out.metadata.update(source.metadata)
            track = out.add_stream_from_template(model, opaque=True)
            track.time_base = original.time_base if muxer != "avi" else 1 / (original.guessed_rate or Fraction(30))
            track.metadata.update({key: value for key, value in original.metadata.items() if key != "DURATION"})
            for name, value in first[0].get("colour", {}).items():
                setattr(track.codec_context, name, value)
            if first[0]["rotation"]:
                track.set_display_rotation(first[0]["rotation"])
            others = [t for t in source.streams if t is not original and t.codec_context and t.type != "data"]
            kept = [other for other in others if other.codec_context.codec.canonical_name in out.supported_codecs]
            copies = {other.index: out.add_stream_from_template(other, opaque=True) for other in kept}
            streams = _retimed(chain([first], rest), track, original), _passed_on(source, copies)
            for packet in merge(*streams, key=lambda packet: (packet.dts or 0) * packet.time_base):
                out.mux(packet)
