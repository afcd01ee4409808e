"""Files on a local or mounted disk."""

import errno
import os
import re
import secrets
import shutil
import socket
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import psutil

from ..errors import AccessError, InputError, MissingFileError, PassingError, TapetumError
from .location import Entry, Location, is_hidden

_SCRATCH = f".tapetum-{zlib.crc32(socket.gethostname().encode()):08x}"


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn the operating system's errors about `path` into one line with a remedy."""
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError(f"{path}: no such file; check the path, then run again") from error
    except OSError as error:
        cause = f"{path}: {(error.strerror or str(error)).lower()}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise TapetumError(f"{cause}; free some space, and the same command will carry on") from error
        if error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN):
            raise PassingError(f"{cause}; check the disk or mount, then run again") from error
        kind = AccessError if isinstance(error, PermissionError) else InputError
        raise kind(f"{cause}; check the path and its permissions") from error


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_abandoned(name: str) -> bool:
    """Whether a file's name is that of a scratch file whose process, on this machine, has died."""
    match = re.fullmatch(rf"{re.escape(_SCRATCH)}-(\d+)-[0-9a-f]+\.tmp", name)
    return match is not None and not _is_running(int(match[1]))


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Making one also clears away those that killed processes left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}-*.tmp"):
        if is_abandoned(folder.name):
            shutil.rmtree(folder, ignore_errors=True)
    prefix = f"{_SCRATCH}-{os.getpid()}-{secrets.token_hex(4)}"
    (folder := Path(tempfile.gettempdir(), f"{prefix}.tmp")).mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _entry(name: str, status: os.stat_result) -> Entry:
    return Entry(name, status.st_size, str(status.st_mtime_ns))


def _children(folder: str, hidden: bool) -> Iterator[tuple[os.DirEntry[str], os.stat_result | None]]:
    """Each with the status of what it leads to, or None if it is a link that leads nowhere."""
    with explained(folder):
        try:
            children = [child for child in os.scandir(folder) if hidden or not is_hidden(child.name)]
        except (FileNotFoundError, NotADirectoryError):
            return
    for child in children:
        try:
            yield child, child.stat()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                with explained(child.path):
                    raise
            if child.is_symlink():
                yield child, None


def _walk(root: str, hidden: bool) -> Iterator[tuple[Entry, float]]:
    waiting: list[tuple[str, str, frozenset[tuple[int, int]]]] = [(root, "", frozenset())]
    while waiting:
        folder, prefix, ancestors = waiting.pop()
        with explained(folder), suppress(FileNotFoundError, NotADirectoryError):
            if (identity := ((status := os.stat(folder)).st_dev, status.st_ino)) in ancestors:  # a link back up
                continue
            ancestors |= {identity}
        for child, status in _children(folder, hidden):
            if not child.name.isascii() and re.search("[\udc80-\udcff]", child.name):
                raise InputError(f"{child.path!a}: the name is not UTF-8; rename it, with `convmv` for instance")
            if status is None:  # listed as empty, so that it is rejected and not lost
                yield Entry(prefix + child.name, 0, ""), 0
            elif stat.S_ISDIR(status.st_mode):
                waiting.append((child.path, f"{prefix}{child.name}/", ancestors))
            elif stat.S_ISREG(status.st_mode):
                yield _entry(prefix + child.name, status), status.st_ctime  # a copy may keep its original's mtime


def _leads_to_folder(child: os.DirEntry[str]) -> bool:
    return os.path.isdir(child.path) if child.is_symlink() else child.is_dir()


def _make_folder(folder: Path) -> None:
    """With its parents, however many: pathlib recurses."""
    if not folder.is_dir():
        for missing in [*reversed([parent for parent in folder.parents if not parent.is_dir()]), folder]:
            missing.mkdir(exist_ok=True)


@dataclass(frozen=True)
class LocalPath(Location):
    """A file or folder on a disk."""

    path: Path
    remote = False

    def __str__(self) -> str:
        return str(self.path)

    @property
    def parent(self) -> Self:
        return type(self)(self.path.parent)

    def _child(self, name: str) -> Self:
        return type(self)(self.path / name)

    def stat(self) -> Entry | None:
        with explained(self):
            return _entry(self.name, self.path.stat()) if self.path.is_file() else None

    def arrivals(self, *, hidden: bool = False) -> Iterator[tuple[Entry, float]]:
        return _walk(str(self.path), hidden)

    def links(self) -> Iterator[tuple[str, Location]]:
        seen, waiting = {str(self.path)}, [str(self.path)]
        while waiting:
            with explained(folder := waiting.pop()), suppress(FileNotFoundError, NotADirectoryError):
                for child in list(os.scandir(folder)):
                    target = os.path.realpath(child.path) if child.is_symlink() else child.path
                    if target != child.path and not is_hidden(child.name):
                        yield child.path, LocalPath(Path(target))
                    if target not in seen and not is_hidden(child.name) and _leads_to_folder(child):
                        seen.add(target)
                        waiting.append(target)

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        with self.open() as stream, explained(self):
            stream.seek(start)
            return stream.read(-1 if length is None else length)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with explained(self):
            stream = self.path.open("rb")
        with stream:
            yield stream

    def write(self, data: bytes) -> Entry:
        with self.scratch() as scratch:
            scratch.write_bytes(data)
            return self.adopt(scratch)

    def create(self, data: bytes) -> bool:
        with self.scratch() as scratch:
            scratch.write_bytes(data)
            try:
                os.link(scratch, self.path)
            except FileExistsError:
                return False
        return True

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        path = self.path.with_name(f"{_SCRATCH}-{os.getpid()}-{secrets.token_hex(4)}.tmp")
        with explained(self):
            _make_folder(path.parent)
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def adopt(self, scratch: Path) -> Entry:
        entry = _entry(self.name, scratch.stat())
        scratch.replace(self.path)
        return entry

    def delete(self) -> None:
        if self.path.is_dir():
            with suppress(OSError):
                self.path.rmdir()
        else:
            with explained(self):
                self.path.unlink(missing_ok=True)

    def sweep(self) -> None:
        for scratch in self.path.glob(f"{_SCRATCH}-[0-9]*-*.tmp"):
            if is_abandoned(scratch.name):
                scratch.unlink(missing_ok=True)
