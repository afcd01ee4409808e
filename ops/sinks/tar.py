"""Tar shards: written back member for member, or made from any recording for --layout tar."""

import posixpath
import tarfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..codecs.image_file import lossless_name
from ..errors import RecordingError
from ..keys import digest
from ..sources.recording import Block, Piece, Reader, Recording, Survey
from ..sources.tar import split_member
from .convert import FolderLayout, Rendering
from .files import reencode
from .parts import PartWriter, join, with_parts
from .sink import Item, Layout, Order, Output, Publisher, Tally, Writer

SHARD_FRAMES = 1000


def _member(header: tarfile.TarInfo, data: bytes) -> bytes:
    header.size = len(data)
    return header.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)


def _check_distinct(recording: Recording, members: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(members).items() if count > 1]:
        raise RecordingError(f"{recording.root / recording.name}: two members would both be {twice[0]}; rename one")


def _assemble(pieces: Iterable[Piece], path: Path) -> None:
    with path.open("wb") as out:
        out.writelines(data for _, data in pieces)
        out.write(bytes(2 * tarfile.BLOCKSIZE))
        out.write(bytes(-out.tell() % tarfile.RECORDSIZE))


@dataclass
class _TarPacker:
    """Joins one block's members."""

    members: list[bytes] = field(default_factory=list)

    def add(self, item: Item, rendered: bytes | None) -> None:
        self.members += [rendered] if rendered else []

    def finish(self) -> Piece:
        return None, b"".join(self.members)


@dataclass(frozen=True)
class _Replacing:
    """Packs a tar's members again, with its images replaced."""

    lossless: bool

    def render(self, item: Item, reader: Reader) -> bytes:
        if (data := reencode(item, lossless=self.lossless)) is None:
            return bytes(item.packet.content)
        header, _ = split_member(item.packet.content)
        header.name = lossless_name(header.name) if self.lossless else header.name
        header.pax_headers = {key: value for key, value in header.pax_headers.items() if key not in ("size", "path")}
        return _member(header, data)

    def begin(self, block: Block) -> _TarPacker:
        return _TarPacker()


@dataclass
class TarSink:
    """The sink of a tar shard."""

    recording: Recording
    order: Order

    def foreseen(self) -> list[Output]:
        return [Output(file.name, digest(self.order.recipe, file), file) for file in self.recording.files]

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        if self.order.lossless:
            frames = (frame for block in layout.survey.blocks for frame in block.frames)
            _check_distinct(
                self.recording, (lossless_name(f.name) if f.stream in layout.chosen else f.name for f in frames)
            )
        outputs = [with_parts(output, range(len(layout.survey.blocks)), layout) for output in self.foreseen()]
        return outputs, PartWriter(_Replacing(self.order.lossless))

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        join(output, self.order.destination, _assemble, tally_of, survey.damage, publisher)


@dataclass(frozen=True)
class _Gathering:
    """Packs any recording's frames as new members."""

    rendering: Rendering
    paths: dict[str | None, str]  # by frame

    def render(self, item: Item, reader: Reader) -> bytes | None:
        if item.packet.frame and (data := self.rendering(item, reader)):
            return _member(tarfile.TarInfo(self.paths[item.packet.frame.name]), data)
        return None

    def begin(self, block: Block) -> _TarPacker:
        return _TarPacker()


class TarLayout(FolderLayout):
    """The folder layout's files, about a thousand to a tar."""

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        images, rendering = self.images(layout)
        _check_distinct(self.recording, (image.name for image in images))
        groups: list[list[Output]] = []
        for image in images:
            if not groups or (len(groups[-1]) >= SHARD_FRAMES and image.blocks != groups[-1][-1].blocks):
                groups.append([])
            groups[-1].append(image)
        outputs = []
        for number, group in enumerate(groups):
            series, key = posixpath.join(self.folder, "shard-"), digest([image.key for image in group])
            output = Output(f"{series}{number:06}.tar", key, group[0].input, series=series)
            outputs.append(with_parts(output, sorted({image.blocks[0] for image in group}), layout))
        paths = {image.frame: image.name.removeprefix(f"{self.folder}/") for image in images}
        return outputs, PartWriter(_Gathering(rendering, paths))

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        join(output, self.order.destination, _assemble, tally_of, survey.damage, publisher)
