"""A destination's files set against its manifests: which are ours, and which are up to date."""

import hashlib
from collections.abc import Iterable

from ..ops.errors import MissingFileError
from ..ops.sinks.sink import Output
from ..ops.storage import Entry, Location
from ..ops.threads import Threads
from .manifests import Manifests, Record


def sha256_of(file: Location) -> str | None:
    """None if it is not there."""
    try:
        with file.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]
    except MissingFileError:
        return None


class Ledger:
    """Says which record, if any, each of a destination's files matches."""

    def __init__(self, destination: Location, files: Iterable[Entry], manifests: Manifests, threads: Threads) -> None:
        self._destination = destination
        # Listed first: the intent of any listed file is then already among the manifests.
        self.files = {file.name: file for file in files}
        self._records = manifests.read(threads)
        self.recognised: list[Record] = []  # facts learnt by hashing, worth committing
        self._hashes = {name: self._by_identity(file) for name, file in self.files.items()}
        doubtful = [self.files[name] for name, sha256 in self._hashes.items() if sha256 is None]
        for file, sha256 in zip(doubtful, threads.wait(self._by_content, doubtful), strict=True):
            self._hashes[file.name] = sha256

    def _by_identity(self, file: Entry) -> str | None:
        records = self._records.get(file.name, ())
        return next((r.sha256 for r in records if (r.size, r.version) == (file.size, file.version)), None)

    def _by_content(self, file: Entry) -> str | None:
        """For files written just before a crash, and those touched, or restored from a copy."""
        candidates = [r for r in self._records.get(file.name, ()) if r.sha256 and r.size == file.size]
        if not candidates:
            return None
        sha256 = sha256_of(self._destination / file.name)
        matches = [record._replace(version=file.version) for record in candidates if record.sha256 == sha256]
        self.recognised += matches[-1:]
        return sha256 if matches else None

    def strangers(self) -> list[str]:
        """Files that Tapetum did not write, or that have been edited since."""
        return sorted(name for name, sha256 in self._hashes.items() if sha256 is None)

    def was_ours(self, name: str) -> bool:
        return any(record.sha256 and record.version for record in self._records.get(name, ()))

    def maker(self, name: str) -> Record | None:
        """The latest record of a file as it now is."""
        sha256 = self._hashes.get(name)
        return next((r for r in reversed(self._records.get(name, ())) if sha256 and r.sha256 == sha256), None)

    def done(self, output: Output, source: Location, least_algorithm: int = 1) -> Record | None:
        """The output's latest record, if there is no need to make it from this source."""
        current = (None, self._hashes.get(output.name))
        for record in reversed(self._records.get(output.name, ())):
            # An ETag tells of content. A name, size and time can be the same for other files in another folder.
            same_input = source.remote or record.input == f"{source}/{output.input.name}"
            if record.key == output.key and record.sha256 in current and same_input:
                return record if record.algorithm >= least_algorithm else None
        return None
