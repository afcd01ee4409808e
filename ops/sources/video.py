"""Video files. The first video track is the camera; a block is a run of frames that starts at a keyframe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import av
from av.error import FFmpegError
from av.stream import Disposition

from ..codecs.picture import Picture
from ..codecs.video_frame import VideoPicture
from ..errors import BadFrameError, RecordingError
from ..frame import Frame
from ..storage import Entry, Location
from ..threads import Threads
from . import FORMATS
from .naming import is_measurement
from .recording import Block, Packet, Stream, Survey

STREAM = "video"
_BLOCK = 30  # frames, at least
_SEEKABLE = ("mov", "matroska")  # other containers seek only roughly, or do not store when frames are shown
_DEMUXERS = "mov,matroska,avi,mpegts"  # never playlists, which could name other files or hosts


@contextmanager
def open_video(file: Location) -> Iterator[tuple[Any, Any]]:
    """The container and its camera track."""
    with file.open() as stream:
        try:
            container = av.open(stream, "r", options={"format_whitelist": _DEMUXERS}, metadata_errors="replace")
        except (FFmpegError, OSError) as error:
            raise RecordingError(
                f"{file}: not a readable video, or cut off before its index; check the file"
            ) from error
        with container:
            tracks = [t for t in container.streams.video if not t.disposition & Disposition.attached_pic]
            if not tracks or tracks[0].codec_context is None:
                raise RecordingError(f"{file}: no video track that can be decoded; check the file")
            yield container, tracks[0]


def packets(container: Any, *tracks: Any) -> Iterator[Any]:
    """The whole packets that can be read."""
    with suppress(FFmpegError):
        yield from (packet for packet in container.demux(*tracks) if packet.size and not packet.is_corrupt)


def _decoded(container: Any, track: Any) -> Iterator[av.VideoFrame]:
    for packet in packets(container, track):
        with suppress(FFmpegError):  # its frame will be missed, and rejected
            yield from packet.decode()
    with suppress(FFmpegError):
        yield from track.decode(None)


def nanoseconds(stamp: int, base: Fraction) -> int:
    return round(stamp * base * 10**9)


@dataclass(frozen=True)
class VideoReader:
    """A block's `start` is its keyframe's stamp; if the file cannot seek, its first frame's number."""

    file: Location
    seekable: bool

    def read(self, blocks: Sequence[Block], threads: Threads) -> Iterator[Packet]:
        if not blocks:
            return
        with open_video(self.file) as (container, track):
            track.codec_context.thread_count = 1
            frames: Iterator[tuple[int, av.VideoFrame]] = enumerate(_decoded(container, track))
            current, reached = None, None
            for block in blocks:
                if self.seekable and block.start != reached:
                    container.seek(block.start, stream=track)
                    shown = _decoded(container, track)
                    frames, current = ((nanoseconds(f.pts or 0, track.time_base), f) for f in shown), None
                for number, frame in enumerate(block.frames, block.start):
                    wanted = (frame.time or 0) if self.seekable else number
                    while (current is None or current[0] < wanted) and (current := next(frames, None)):
                        pass
                    yield Packet(block, frame, current[1] if current and current[0] == wanted else None)
                reached = block.stop

    def decode(self, packet: Packet) -> Picture:
        if packet.content is None or packet.content.is_corrupt:
            raise BadFrameError("the video's frame is corrupt")
        return VideoPicture(packet.content)


@dataclass
class Video:
    """A video file as a recording."""

    root: Location
    name: str
    files: list[Entry]
    kind: str = "video"

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        with open_video(self.root / self.name) as (container, track):
            listed = [(p.pts, p.dts, p.is_keyframe, p.is_discard, p.size) for p in packets(container, track)]
            base, codec, promised = track.time_base, track.codec_context, track.frames
            seekable = container.format.name.startswith(_SEEKABLE) and all(pts is not None for pts, *_ in listed)
            stamps = sorted({(dts or 0) if pts is None else pts for pts, dts, _, discard, _ in listed if not discard})
            hours, minutes, seconds = map(float, track.metadata.get("DURATION", "0:0:0").split(":"))
            stream = Stream(STREAM, not is_measurement(self.name), STREAM)
            stream.forms[f"{codec.name} {codec.pix_fmt}", codec.width, codec.height] = len(stamps)
            others = {f"{other.type} {other.index}": other.frames for other in container.streams if other is not track}
        if not stamps:
            raise RecordingError(f"{self.root / self.name}: the video has no frames; check the file")

        frames = [Frame(f"{STREAM}/{n:06}", STREAM, nanoseconds(stamp, base)) for n, stamp in enumerate(stamps)]
        keys = {pts for pts, _, key, _, _ in listed if key}
        starts = [0]
        for number, stamp in enumerate(stamps):
            if number - starts[-1] >= _BLOCK and stamp in keys:
                starts.append(number)
        marks = [*stamps, stamps[-1] + 1] if seekable else range(len(stamps) + 1)
        size = sum(packet[-1] for packet in listed) // len(stamps)
        blocks = [
            Block(self.files[0], tuple(frames[first:stop]), marks[first], marks[stop], size * (stop - first))
            for first, stop in pairwise([*starts, len(frames)])
        ]
        reader = VideoReader(self.root / self.name, seekable)
        survey = Survey(reader, blocks, {STREAM: stream}, other_topics=others, whole_files=not seekable)
        step = float((stamps[-1] - stamps[0]) * base) / max(1, len(stamps) - 1)
        missing_time = 3600 * hours + 60 * minutes + seconds - float(stamps[-1] * base)
        if (seekable and len(listed) < promised) or (len(stamps) > 1 and missing_time > 3 * step):
            survey.damage.append(f"{self.name}: the video was cut short after {len(frames)} frames")
        return survey


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[Video]:
    """Source code also ends in .ts; a transport stream starts with its sync byte."""
    videos = [file for name, file in files.items() if name.lower().endswith(FORMATS["video"])]
    return [
        Video(root, file.name, [file])
        for file in videos
        if not file.name.lower().endswith(".ts") or (file.size and (root / file.name).read(0, 1) == b"G")
    ]
