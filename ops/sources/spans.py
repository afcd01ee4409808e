"""Reading blocks that are byte ranges of a file, which may be compressed as a whole."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from typing import Any, BinaryIO

import zstandard

from ..storage import Location
from ..threads import Threads
from .recording import Block

_REQUEST = 8 << 20  # bytes
_OPENERS: dict[str, Any] = {
    ".gz": lambda stream, mode: gzip.GzipFile("", mode, 1, stream, mtime=0),
    ".zstd": lambda stream, mode: zstandard.open(stream, mode, closefd=False),
}
_OPENERS[".tgz"] = _OPENERS[".gz"]
UNPACKING_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError)


def is_packed(name: str) -> bool:
    return name.lower().endswith(tuple(_OPENERS))


def through_packing(name: str, stream: BinaryIO, mode: str) -> AbstractContextManager[BinaryIO]:
    """`stream` behind the compression that the name's ending stands for. Such a stream only seeks forward."""
    return _OPENERS["." + name.lower().rpartition(".")[2]](stream, mode) if is_packed(name) else nullcontext(stream)


@contextmanager
def open_unpacked(file: Location) -> Iterator[BinaryIO]:
    with file.open() as stream, through_packing(file.name, stream, "rb") as unpacked:
        yield unpacked


def _requests(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Runs of blocks that lie close enough together to fetch at once."""
    run: list[Block] = []
    for block in blocks:
        if run and (block.start - run[-1].stop > 1 << 16 or block.stop - run[0].start > _REQUEST):
            yield run
            run = []
        run.append(block)
    yield run


def read_spans(root: Location, blocks: Sequence[Block], threads: Threads) -> Iterator[tuple[Block, memoryview]]:
    for name, group in groupby(blocks, lambda block: block.file.name):
        file, runs = root / name, list(_requests(list(group)))
        if is_packed(name):
            fetched = _in_sequence(file, runs)
        else:
            fetched = threads.wait(lambda run, file=file: file.read(run[0].start, run[-1].stop - run[0].start), runs, 4)
        for run, data in zip(runs, fetched, strict=True):
            for block in run:
                yield block, memoryview(data)[block.start - run[0].start : block.stop - run[0].start]


def _in_sequence(file: Location, runs: list[list[Block]]) -> Iterator[bytes]:
    with open_unpacked(file) as stream:
        for run in runs:
            stream.seek(run[0].start)
            yield stream.read(run[-1].stop - run[0].start)
