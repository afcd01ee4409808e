"""Frames of any recording as image files, for --layout."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..codecs import png
from ..codecs.image_file import lossless_name
from ..errors import BadFrameError
from ..frame import Frame
from ..keys import digest
from ..sources.recording import FileBased, Reader, Recording, Stream, Survey
from ..sources.selection import names
from ..threads import Threads
from .files import reencode
from .sink import Item, Layout, Order, Output, Part, Publisher, Tally, Writer

MILLIMETRES = 0.001


def depth_as_integers(depth: np.ndarray, metres: float, wanted: float) -> np.ndarray:
    """Depth in 16 bits of `wanted` metres each. What is unknown or out of range becomes 0."""
    if depth.dtype == np.uint8 or (depth.dtype == np.uint16 and metres == wanted):
        return depth
    scaled = np.rint(depth.astype(np.float64) * ((1 if depth.dtype.kind == "f" else metres) / wanted))
    return np.where((scaled > 0) & (scaled < 65536), scaled, 0).astype(np.uint16)


@dataclass(frozen=True)
class Rendering:
    """Makes a frame's image file."""

    metres: dict[str, float]  # the streams to write, and the unit of each one's depth
    wanted_metres: float
    keep_files: bool  # frames that were image files keep their names and formats; others become PNG
    lossless: bool

    def __call__(self, item: Item, reader: Reader) -> bytes | None:
        frame = item.packet.frame
        if frame is None or item.problem or frame.stream not in self.metres:
            return None
        if self.keep_files and isinstance(reader, FileBased):
            return reencode(item, lossless=self.lossless) or reader.file_bytes(item.packet)
        if item.picture is not None:
            return png.write(item.picture.pixels if item.pixels is None else item.pixels)
        depth = reader.decode(item.packet).pixels
        if depth.ndim == 3 and depth.dtype.kind != "u":
            raise BadFrameError("depth with several channels cannot be converted")
        return png.write(depth_as_integers(depth, self.metres[frame.stream], self.wanted_metres))


@dataclass(frozen=True)
class _ImageWriter:
    """Writes a shard's frames as image files."""

    rendering: Rendering

    @contextmanager
    def open(self, outputs: Sequence[Output], reader: Reader, publisher: Publisher, threads: Threads) -> Iterator[Part]:
        yield _ImagePart(self.rendering, reader, {output.frame: output for output in outputs}, publisher)


@dataclass
class _ImagePart:
    """One shard's image files, as they are written."""

    rendering: Rendering
    reader: Reader
    outputs: dict[str | None, Output]
    publisher: Publisher

    def render(self, item: Item) -> bytes | None:
        return self.rendering(item, self.reader)

    def add(self, item: Item, rendered: bytes | None) -> None:
        if item.packet.frame and (output := self.outputs.get(item.packet.frame.name)):
            self.publisher.put(output, rendered, Tally().count(item))


def safe(name: str) -> str:
    """A topic or member's name as a relative path that stays in its folder and is not hidden."""
    return "/".join(re.sub(r"^\.|[\x00\\]", "_", part) for part in name.split("/") if part) or "_"


def by_time(frames: Sequence[Frame], folder: str, spell: Callable[[int], str]) -> dict[str, str]:
    """A path for each frame from its time. Frames that repeat a stamp get a suffix."""
    paths: dict[str, str] = {}
    repeats: dict[str, int] = {}
    for frame in frames:
        stem = spell(frame.time or 0)
        repeats[stem] = repeats.get(stem, -1) + 1
        paths[frame.name] = f"{folder}/{stem}{f'-{repeats[stem]}' if repeats[stem] else ''}.png"
    return paths


class FolderLayout:
    """A folder for each stream, with a PNG for each frame named by its nanoseconds, and depth in millimetres."""

    metres = MILLIMETRES
    keep_files = True

    def __init__(self, recording: Recording, order: Order) -> None:
        self.recording, self.order = recording, order
        self.folder = recording.name if order.several else ""
        if any(file.name == self.folder for file in recording.files):
            self.folder = re.sub(r"(\.tar|\.bag)?\.\w+$", "", self.folder)

    def foreseen(self) -> None:
        return None

    def depths(self, survey: Survey) -> list[Stream]:
        """The streams that are not cameras: those that were named, if any were."""
        streams = [stream for stream in survey.streams.values() if not stream.camera]
        return [
            stream for stream in streams if any(names(topic, stream.name) for topic in self.order.topics)
        ] or streams

    def arrange(self, layout: Layout) -> dict[str, str]:
        """The path of each frame that is to be written."""
        survey, paths = layout.survey, {}
        for stream in [*layout.chosen, *(stream.name for stream in self.depths(survey))]:
            frames = survey.frames(stream)
            if isinstance(survey.reader, FileBased):
                rename = lossless_name if self.order.lossless and stream in layout.chosen else str
                own = (frame.name.removeprefix(f"{self.folder}/") for frame in frames)
                paths |= {frame.name: rename(safe(name)) for frame, name in zip(frames, own, strict=True)}
            else:
                paths |= by_time(frames, safe(stream), "{:019}".format)
        return paths

    def images(self, layout: Layout) -> tuple[list[Output], Rendering]:
        paths, outputs, metres = self.arrange(layout), [], {}
        for index, block in layout.blocks():
            for frame in block.frames:
                if path := paths.get(frame.name):
                    recipe = self.order.recipe if frame.stream in layout.chosen else self.metres
                    key = digest(recipe, block.file, frame, layout.context(frame.name))
                    outputs.append(Output(posixpath.join(self.folder, path), key, block.file, (index,), frame.name))
                    metres[frame.stream] = layout.survey.streams[frame.stream].metres
        return outputs, Rendering(metres, self.metres, self.keep_files, self.order.lossless)

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        outputs, rendering = self.images(layout)
        return outputs, _ImageWriter(rendering)

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        raise AssertionError("the shards make every file")
