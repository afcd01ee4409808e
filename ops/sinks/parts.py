"""Outputs that are one large file. Each shard writes a part of ready-packed pieces; finalising joins them."""

import json
import shutil
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from ..errors import TapetumError
from ..keys import digest
from ..sources.recording import Block, Piece, Reader
from ..sources.spans import is_packed, through_packing
from ..storage import Location
from ..threads import Threads
from .sink import PARTS, Item, Layout, Output, Part, Publisher, Tally

_LENGTHS = struct.Struct("<QQ")


class Packer(Protocol):
    """Makes one block's piece."""

    def add(self, item: Item, rendered: Any) -> None: ...

    def finish(self) -> Piece:
        """Runs on a computing thread."""
        ...


class Packing(Protocol):
    """A format's share of the work. Small and picklable."""

    def render(self, item: Item, reader: Reader) -> Any: ...

    def begin(self, block: Block) -> Packer: ...


def parts_folder(output: str) -> str:
    """It is cleared as a whole, with any stale parts."""
    return f"{PARTS}/{digest(output)[:16]}"


def with_parts(output: Output, blocks: Sequence[int], layout: Layout) -> Output:
    folder = parts_folder(layout.file or output.name)
    parts = []
    for cut in layout.cut(blocks):
        key = digest(output.key, cut[0], cut[-1])
        parts.append(Output(f"{folder}/{key}", key, output.input, cut))
    return output._replace(parts=tuple(parts))


@dataclass(frozen=True)
class PartWriter:
    """Writes a shard as one part of a large file."""

    packing: Packing

    @contextmanager
    def open(self, outputs: Sequence[Output], reader: Reader, publisher: Publisher, threads: Threads) -> Iterator[Part]:
        [output], tally = outputs, Tally()
        with publisher.build(output, tally) as path, path.open("wb") as out:
            yield (part := _Part(self.packing, reader, out, tally, threads))
            part.close()


class _Part:
    """One part, as it is written."""

    def __init__(self, packing: Packing, reader: Reader, out: BinaryIO, tally: Tally, threads: Threads) -> None:
        self._packing, self._reader, self._out, self._tally, self._threads = packing, reader, out, tally, threads
        self._current: tuple[Block, Packer] | None = None
        self._pieces: deque[Future[Piece]] = deque()

    def render(self, item: Item) -> Any:
        return self._packing.render(item, self._reader)

    def add(self, item: Item, rendered: Any) -> None:
        if self._current is None or self._current[0] is not item.packet.block:
            self._end_block(self._threads.cores)
            self._current = item.packet.block, self._packing.begin(item.packet.block)
        self._current[1].add(item, rendered)
        self._tally.count(item)

    def _end_block(self, ahead: int) -> None:
        if self._current:
            self._pieces.append(self._threads.computing.submit(self._current[1].finish))
        while len(self._pieces) > ahead:
            summary, data = self._pieces.popleft().result()
            text = json.dumps(summary).encode()
            self._out.writelines([_LENGTHS.pack(len(text), len(data)), text, data])

    def close(self) -> None:
        self._end_block(0)


def _pieces(destination: Location, parts: Sequence[Output]) -> Iterator[Piece]:
    for part in parts:
        with (destination / part.name).open() as stream:
            while lengths := stream.read(_LENGTHS.size):
                text, size = _LENGTHS.unpack(lengths)
                summary, data = json.loads(stream.read(text)), stream.read(size)
                if len(data) != size:
                    raise TapetumError(f"{destination / part.name}: this part is cut short; run again")
                yield summary, data


def join(
    output: Output,
    destination: Location,
    assemble: Callable[[Iterable[Piece], Path], None],
    tally_of: Callable[[str], Tally],
    damage: Sequence[str],
    publisher: Publisher,
) -> None:
    """Publish what `assemble` makes of the output's pieces, compressed if its name says so."""
    tally = Tally(damage=list(damage))
    for part in output.parts:
        tally.add(tally_of(part.name))
    with publisher.build(output, tally) as path:
        if not is_packed(output.name):
            assemble(_pieces(destination, output.parts), path)
            return
        with (destination / output.name).scratch() as plain:
            assemble(_pieces(destination, output.parts), plain)
            with plain.open("rb") as stream, path.open("wb") as out, through_packing(output.name, out, "wb") as packed:
                shutil.copyfileobj(stream, packed, 4 << 20)
