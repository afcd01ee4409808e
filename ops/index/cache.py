"""A reader's local files: copies of what is on S3, and proof that a file has been checked."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..cache_folder import cache_folder
from ..keys import digest
from ..storage import LocalPath, Location
from .files import File, checksum, damaged


class Cache:
    """One index's folder in the reader's cache."""

    def __init__(self, index: Location) -> None:
        self._index, self._folder = index, LocalPath(cache_folder() / digest(str(index)))

    def entry(self, file: File, ending: str) -> LocalPath:
        return self._folder / f"{file.name.rpartition('/')[2]}+{ending}"

    def checked(self, file: File) -> Path:
        """A local path to the file. It is read through once, and again if its size or time changes."""
        original = self._index / file.name
        local = original if isinstance(original, LocalPath) else self.entry(file, "copy")
        if local is not original and local.stat() is None:
            with local.scratch() as scratch:
                with original.open() as remote, scratch.open("wb") as copy:
                    shutil.copyfileobj(remote, copy, 1 << 24)
                local.adopt(scratch)
        with local.open() as stream:
            status = os.fstat(stream.fileno())
            proof = self.entry(file, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}")
            if proof.stat() is None:
                if checksum(stream) != file.crc32:
                    if local is not original:
                        local.delete()
                    raise damaged(original)
                proof.write(b"")
        return local.path

    def keep_only(self, files: Iterable[File]) -> None:
        """Other readers lose nothing: what they have open stays so, and what they are opening is under an hour old."""
        names = {file.name.rpartition("/")[2] for file in files}
        for entry in list(self._folder.walk()):
            if entry.name.partition("+")[0] not in names and int(entry.version) / 1e9 < time.time() - 3600:
                (self._folder / entry.name).delete()
        self._folder.sweep()
        with suppress(OSError):  # so that `catalog gc` can tell when it was last opened
            os.utime(self._folder.path)
