"""Opening a SQLite file where it lies, without changing it: on S3, compressed, or as a crash left it."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from ...errors import RecordingError
from ...storage import Entry, LocalPath, Location
from ...storage.local import explained
from ..spans import UNPACKING_ERRORS, is_packed, open_unpacked

JOURNALS = ("-wal", "-journal")
_MAGIC = b"SQLite format 3\0"
_KEPT = 16  # ranges in the cache


def needs_copy(file: Location) -> bool:
    """A journal can hold messages that never reached the file, and only a writable copy can take them in."""
    journals = ((file.parent / (file.name + ending)).stat() for ending in JOURNALS)
    return is_packed(file.name) or any(journal and journal.size for journal in journals)


def claimed_size(header: bytes) -> int:
    page = int.from_bytes(header[16:18])
    return (65536 if page == 1 else page) * int.from_bytes(header[28:32])


class _RangeFile:
    """A read-only file for SQLite. It reads further ahead the more it has read, so it never wastes much."""

    def __init__(self, file: Location, size: int, claimed: int) -> None:
        self._file, self._size, self._claimed = file, size, claimed
        self._ranges: list[tuple[int, bytes]] = []
        self._fetched = 0

    def xRead(self, amount: int, offset: int) -> bytes:
        if offset + amount > self._size:
            raise apsw.CorruptError("the file ends early")  # SQLite would take zeros for the missing bytes
        for start, data in self._ranges:
            if start <= offset and offset + amount <= start + len(data):
                return data[offset - start : offset - start + amount]
        ahead = min(8 << 20, self._fetched // 32) // amount * amount
        cached = min((start for start, _ in self._ranges if start >= offset + amount), default=self._size)
        data = self._file.read(offset, min(amount + ahead, cached - offset))
        self._fetched += len(data)
        self._ranges = [(offset, data), *self._ranges[: _KEPT if len(data) > 1 << 20 else 16 * _KEPT]]
        return data[:amount]

    def xFileSize(self) -> int:
        return max(self._size, self._claimed)

    def xFileControl(self, _operation: int, _pointer: int) -> bool:
        return False

    def xDeviceCharacteristics(self) -> int:
        return apsw.SQLITE_IOCAP_IMMUTABLE

    def xSectorSize(self) -> int:
        return 4096

    def xClose(self) -> None:
        self._ranges = []


class _RangeSystem(apsw.VFS):
    """A read-only SQLite file system over a seekable stream."""

    def __init__(self, file: _RangeFile) -> None:
        self.name, self._file = secrets.token_hex(8), file
        super().__init__(self.name, "")

    def xOpen(self, name: Any, flags: Any) -> Any:
        return self._file


def _copy(file: Location, folder: Path) -> Path:
    for ending in ("", *JOURNALS):
        if (part := file.parent / (file.name + ending)).stat():
            with (
                open_unpacked(part) as stream,
                (folder / f"log{ending}").open("wb") as copy,
                suppress(*UNPACKING_ERRORS),
            ):
                shutil.copyfileobj(stream, copy, 1 << 20)
    return folder / "log"


@contextmanager
def open_database(file: Location, entry: Entry) -> Iterator[tuple[apsw.Connection, bool]]:
    """A connection, and whether the file is shorter than its header says."""
    with ExitStack() as stack:
        where, size = file, entry.size
        if needs_copy(file):
            stack.enter_context(explained(tempfile.gettempdir()))
            path = _copy(file, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tapetum-"))))
            with suppress(apsw.Error), closing(apsw.Connection(str(path))) as recovering:
                recovering.pragma("wal_checkpoint", "TRUNCATE")
            where, size = LocalPath(path), path.stat().st_size
        if not (header := where.read(0, min(100, size))).startswith(_MAGIC):
            raise RecordingError(f"{file}: not a SQLite file, or cut off in its header; check the file")
        short = size < claimed_size(header)
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        if isinstance(where, LocalPath) and not short:
            connection = apsw.Connection(f"{where.path.as_uri()}?immutable=1", flags)
        else:
            system = _RangeSystem(_RangeFile(where, size, claimed_size(header)))
            stack.callback(system.unregister)
            connection = apsw.Connection("file:log?immutable=1", flags, system.name)
        yield stack.enter_context(closing(connection)), short
