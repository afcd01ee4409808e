"""An index's data files. Each is written once, under a name that tells when, and is checked when it is read."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal.isal_zlib import crc32

from ..errors import TapetumError
from ..storage import Location

FOLDERS = ("versions", "models", "fits", "segments", "parts", "pending")
OURS = re.compile(rf"({'|'.join(FOLDERS)})/(?P<born>[0-9a-f]{{16}})-[0-9a-f]{{8}}\.[a-z.]+")


class File(NamedTuple):
    """A data file of an index, with what is needed to check it."""

    name: str  # below the index
    size: int
    crc32: int


def new_id() -> str:
    """Ids sort by when they were made."""
    return f"{time.time_ns():016x}-{secrets.token_hex(4)}"


class DamagedError(TapetumError):
    """A file is not as it was written."""


def damaged(file: Location) -> DamagedError:
    return DamagedError(f"{file}: this file of the index is damaged; restore it from a copy, or build a new index")


def checksum(stream: BinaryIO) -> int:
    value = 0
    while data := stream.read(1 << 22):
        value = crc32(data, value)
    return value


def put(index: Location, name: str, data: bytes) -> File:
    (index / name).write(data)
    return File(name, len(data), crc32(data))


def adopt(index: Location, name: str, scratch: Path) -> File:
    with scratch.open("rb") as stream:
        file = File(name, scratch.stat().st_size, checksum(stream))
    (index / name).adopt(scratch)
    return file


def get(index: Location, file: File) -> bytes:
    if crc32(data := (index / file.name).read()) != file.crc32:
        raise damaged(index / file.name)
    return data


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


@contextmanager
def parquet(file: Location) -> Iterator[pq.ParquetFile]:
    """Read from it without threads: they would call back into a Python stream."""
    with file.open() as stream:
        try:
            yield pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise damaged(file) from error


def read_table(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    with parquet(file) as opened:
        return opened.read(columns, use_threads=False)


def record_bytes(records: Sequence[np.ndarray] | np.ndarray) -> bytes:
    """Records of one size, each followed by its CRC, so that one can be fetched and trusted alone."""
    return b"".join(piece for record in records for piece in (record.data, crc32(record.data).to_bytes(4, "little")))


def read_records(file: Location, size: int, slots: np.ndarray) -> np.ndarray:
    """(len(slots), size) bytes, by one request."""
    first, count = int(slots.min()), int(np.ptp(slots)) + 1
    data = file.read(first * (size + 4), count * (size + 4))
    if len(data) != count * (size + 4):
        raise damaged(file)
    rows = np.frombuffer(data, np.uint8).reshape(count, size + 4)[slots - first]
    if any(crc32(row.data) != 0x2144DF1C for row in rows):  # the CRC of any data followed by its own CRC
        raise damaged(file)
    return np.ascontiguousarray(rows[:, :size])
