"""One output file for each input file."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..codecs.image_file import lossless_name
from ..keys import digest
from ..sources.recording import Reader, Recording, Survey
from ..storage import Location
from ..threads import Threads
from .sink import Item, Layout, Order, Output, Part, Publisher, Tally, Writer


def copy(source: Location, path: Path) -> None:
    """Copy a file of any size, byte for byte."""
    with source.open() as stream, path.open("wb") as target:
        shutil.copyfileobj(stream, target, 4 << 20)


def reencode(item: Item, *, lossless: bool) -> bytes | None:
    """A frame in the form that it came in; None if it is to stay as it is."""
    if item.picture is None or item.pixels is None:
        return None
    return item.picture.encode(item.pixels, lossless=lossless)


@dataclass(frozen=True)
class FileWriter:
    """Writes a shard's files under their own names."""

    root: Location
    lossless: bool
    keep_rejects: bool  # where other files list the frames, a rejected one is copied as it is

    @contextmanager
    def open(self, outputs: Sequence[Output], reader: Reader, publisher: Publisher, threads: Threads) -> Iterator[Part]:
        yield _FilePart(self, {output.input.name: output for output in outputs}, publisher)


@dataclass
class _FilePart:
    """One shard's files, as they are written."""

    writer: FileWriter
    outputs: dict[str, Output]
    publisher: Publisher

    def render(self, item: Item) -> bytes | None:
        return reencode(item, lossless=self.writer.lossless)

    def add(self, item: Item, rendered: bytes | None) -> None:
        file = item.packet.block.file
        output, tally = self.outputs[file.name], Tally().count(item)
        if not file.version or (item.problem and not self.writer.keep_rejects):
            self.publisher.put(output, None, tally)
        elif item.packet.content is None:
            with self.publisher.build(output, tally) as path:
                copy(self.writer.root / file.name, path)
        else:
            self.publisher.put(output, rendered or item.packet.content, tally)


@dataclass
class FileSink:
    """The sink of a recording whose frames are files."""

    recording: Recording
    order: Order
    keep_rejects: bool = False

    def foreseen(self) -> None:
        return None

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        outputs = []
        for index, block in layout.blocks():
            name, key = block.file.name, digest(block.file)
            if block.frames and block.frames[0].stream in layout.chosen:
                key = digest(self.order.recipe, block.file, layout.context(block.frames[0].name))
                name = lossless_name(name) if self.order.lossless else name
            outputs.append(Output(name, key, block.file, (index,)))
        return outputs, FileWriter(self.recording.root, self.order.lossless, self.keep_rejects)

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        raise AssertionError("the shards make every file")
