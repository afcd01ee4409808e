"""What a place to keep files can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from ..errors import InputError

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found"}


def is_hidden(name: str) -> bool:
    """Whether a relative path is a dot file, lies in a dot folder, or is a file browser's clutter."""
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in name.split("/"))


class Entry(NamedTuple):
    """A file as listed. Its size and version (mtime or ETag) are its identity."""

    name: str
    size: int
    version: str


class Location(ABC):
    """A file or folder, which need not exist. `str()` gives its absolute path or address."""

    remote: bool

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def _child(self, name: str) -> Self: ...

    def __truediv__(self, name: str) -> Self:
        # A key may hold two slashes in a row. It may hold ".." too, but some servers resolve that.
        if ".." in name.split("/") or (name.startswith("/") and not self.remote):
            raise InputError(f"{name}: this name leads outside {self}; rename it")
        return self._child(name)

    def relative_to(self, folder: "Location") -> str | None:
        """The path below `folder`: "" for the folder itself, None if this lies outside it."""
        mine, prefix = f"{self}/", str(folder).rstrip("/") + "/"
        return mine[len(prefix) : -1] if mine.startswith(prefix) else None

    @abstractmethod
    def stat(self) -> Entry | None:
        """The entry if this is a file."""

    def walk(self, *, hidden: bool = False) -> Iterator[Entry]:
        """Every file below, by relative name, in no set order. Nothing if the folder is missing."""
        return (entry for entry, _ in self.arrivals(hidden=hidden))

    @abstractmethod
    def arrivals(self, *, hidden: bool = False) -> Iterator[tuple[Entry, float]]:
        """The same, with the Unix time at which each was last written here."""

    def links(self) -> Iterator[tuple[str, "Location"]]:
        """Every symbolic link that a walk would follow, and where it leads."""
        return iter(())

    @abstractmethod
    def read(self, start: int = 0, length: int | None = None) -> bytes: ...

    @abstractmethod
    def open(self) -> AbstractContextManager[BinaryIO]:
        """A seekable stream, buffered for reading in order."""

    @abstractmethod
    def write(self, data: bytes) -> Entry:
        """Replace the file atomically."""

    @abstractmethod
    def create(self, data: bytes) -> bool:
        """Write the file atomically unless it exists. Of several that try at once, one gets True."""

    @abstractmethod
    def scratch(self) -> AbstractContextManager[Path]:
        """A local path at which to build a large file for `adopt`. It is removed on exit."""

    @abstractmethod
    def adopt(self, scratch: Path) -> Entry:
        """Replace the file atomically by the one built at `scratch`."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the file, or the empty folder, if it is there."""

    def sweep(self) -> None:  # noqa: B027
        """Remove from this folder the scratch files of processes that have died."""
