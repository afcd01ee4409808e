"""Checking outputs against what was recorded when they were written. It can run beside any job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..ops.errors import MissingFileError, TapetumError
from ..ops.sinks.sink import PARTS
from ..ops.storage import Entry, Location
from ..ops.threads import Threads
from .ledger import sha256_of
from .outputs import KnownOutput
from .pointer import Pointer
from .tables import Catalog

_AT_ONCE = 32 << 20  # bytes of records


@dataclass(frozen=True)
class Problem:
    """A file or output that is not as it was recorded."""

    path: str
    problem: str  # missing, altered, or unrecorded: its manifests are lost, or it has been moved
    run_id: str | None = None  # that wrote it


Checked = tuple[int, Problem | None]
"""Of one file: its size, and what is wrong with it."""


@dataclass
class Audit:
    """Checks files against their hashes. If `quick`, an unchanged size and time will do."""

    catalog: Catalog
    threads: Threads
    quick: bool

    def _data_set(self, known: KnownOutput, path: Location | None) -> Iterator[Checked]:
        folder, only, manifests = known.written_in(self.catalog.store)
        records = manifests.read(self.threads)
        if not any(only in (None, name) for name in records):
            yield 0, Problem(str(known.location), "unrecorded")
        listed = {e.name: e for e in (filter(None, [known.location.stat()]) if only else folder.walk())}

        def check(name: str) -> Checked:
            file, entry, facts = folder / name, listed.get(name), records[name]
            last = [record for record in facts if record.version is not None][-1]
            if entry and self.quick and any((one.size, one.version) == entry[1:] for one in facts):
                return entry.size, None
            if entry is None or (found := sha256_of(file)) is None:
                return 0, Problem(str(file), "missing", last.run_id)
            if any(one.sha256 == found for one in facts):
                return entry.size, None
            suspects[name] = found
            return entry.size, Problem(str(file), "altered", last.run_id)

        def is_owed(name: str) -> bool:
            made = [record for record in records[name] if record.version is not None]
            inside = path is None or (folder / name).relative_to(path) is not None
            return bool(made and made[-1].sha256 and only in (None, name) and inside and not name.startswith(PARTS))

        suspects: dict[str, str] = {}
        names, held = sorted(filter(is_owed, records)), []
        for name, checked in zip(names, self.threads.wait(check, names), strict=True):
            if name in suspects:
                held.append((name, checked))
            else:
                yield checked
        records = manifests.read(self.threads) if held else records  # a running job may have replaced them
        for name, (size, problem) in held:
            yield size, None if any(one.sha256 == suspects[name] for one in records[name]) else problem

    def _file(self, file: Location, sound: Callable[[Entry], bool]) -> Checked:
        try:
            if entry := file.stat():
                return entry.size, None if sound(entry) else Problem(str(file), "altered")
        except MissingFileError:
            pass
        return 0, Problem(str(file), "missing")

    def _index(self, index: Location) -> Iterator[Checked]:
        from ..ops.index.cleanup import parts_of
        from ..ops.index.files import DamagedError, File, checksum, read_records
        from ..ops.index.versions import find_latest

        def whole(file: File) -> Checked:
            def sound(entry: Entry) -> bool:
                if self.quick or entry.size != file.size:
                    return entry.size == file.size
                with (index / file.name).open() as stream:
                    return checksum(stream) == file.crc32

            return self._file(index / file.name, sound)

        def part(need: tuple[str, tuple[int, int]]) -> Checked:
            file, (size, count) = index / need[0], need[1]

            def sound(entry: Entry) -> bool:
                step = _AT_ONCE // size + 1
                try:
                    for start in () if self.quick else range(0, count, step):
                        read_records(file, size, np.arange(start, min(count, start + step)))
                except DamagedError:
                    return False
                return entry.size >= count * (size + 4)

            return self._file(file, sound)

        try:
            version = find_latest(index)
        except DamagedError:
            yield 0, Problem(str(index / "versions"), "altered")
            return
        if version is None:
            yield 0, Problem(str(index / "versions"), "missing")
            return
        checked = dict(zip(version.files(), self.threads.wait(whole, version.files()), strict=True))
        yield from checked.values()
        for segment in version.segments:
            if not checked[segment.receipts][1]:
                yield from self.threads.wait(part, parts_of(index, version, segment).items())

    def _weights(self, file: Location, sha256: str) -> Checked:
        return self._file(file, lambda _: sha256_of(file) == sha256)

    def output(self, known: KnownOutput, path: Location | None) -> Iterator[Checked]:
        if known.is_gone() and (known.kind in ("index", "weights") or any(self._data_set(known, path))):
            yield 0, Problem(str(known.location), "missing")
        elif known.kind == "weights":
            yield self._weights(known.location, known.version)
        else:
            yield from self._index(known.location) if known.kind == "index" else self._data_set(known, path)

    def schedule(self, output: Location) -> Iterator[Checked]:
        """Its pointer, and the weights that it has pinned."""
        try:
            pointer = Pointer.read(output)
        except TapetumError:
            yield 0, Problem(str(output / "current.json"), "altered")
            return
        if pointer is None and next(output.walk(), None):
            yield 0, Problem(str(output / "current.json"), "missing")
        for sha256 in pointer.pins.values() if pointer else ():
            if (file := self.catalog.store.weights(sha256)).stat() is None:
                yield 0, Problem(str(file), "missing")

    def store(self) -> Iterator[Checked]:
        """Its weights, and the trajectories of its trials."""
        home = self.catalog.store.location
        for entry in (home / "weights").walk():
            yield self._weights(home / "weights" / entry.name, entry.name.partition(".")[0])
        trials = self.catalog.sql("SELECT run_id, files || '/trajectory.txt' AS file FROM trials", ["trials"])
        sizes = {f"slam/{entry.name}": entry.size for entry in (home / "slam").walk()}
        for row in trials:
            missing = Problem(str(home / row["file"]), "missing", row["run_id"])
            yield sizes.get(row["file"], 0), None if row["file"] in sizes else missing
