"""Manifests: for each file that Tapetum wrote to a destination, its content's hash and what made it.

A destination's manifests are a set of facts, in no order. The one that is true now is the one that
matches the file, so writers need no lock. An intent is the same fact, stated before the file is written.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..ops.errors import MissingFileError, TapetumError
from ..ops.sinks.sink import PARTS, Reject, Tally
from ..ops.storage import Location
from ..ops.threads import Threads
from .store import FORMAT

_COMPACT_ABOVE = 32  # files


class Record(NamedTuple):
    """One file that was written, with its input and the run that made it."""

    name: str
    key: str
    sha256: str | None  # None if there was nothing to write
    size: int
    version: str | None  # None in an intent
    run_id: str
    input: str
    input_size: int
    input_version: str
    frames: int
    copied: int
    rejects: tuple[tuple[str, str], ...]
    damage: tuple[str, ...]
    algorithm: int = 1  # the version of the code that made it; manifests without the column are of the first

    def tally(self) -> Tally:
        return Tally(self.frames, self.copied, [Reject(*pair) for pair in self.rejects], list(self.damage))


_TYPES = dict.fromkeys(Record._fields, pa.string())
_TYPES |= dict.fromkeys(("size", "input_size", "frames", "copied", "algorithm"), pa.int64())
_TYPES |= {"rejects": pa.list_(pa.list_(pa.string())), "damage": pa.list_(pa.string())}
SCHEMA = pa.schema(_TYPES, metadata={"tapetum.format": str(FORMAT)})


@dataclass(frozen=True)
class Manifests:
    """The folder of one destination's manifests."""

    folder: Location

    def write(self, records: Iterable[Record], kind: str = "manifest") -> Location:
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(list(zip(*records, strict=True)), schema=SCHEMA), sink, compression="zstd")
        file = self.folder / f"{kind}-{secrets.token_hex(12)}.parquet"
        file.write(sink.getvalue().to_pybytes())
        return file

    def _load(self, name: str) -> list[Record]:
        try:
            table = pq.ParquetFile(pa.BufferReader((self.folder / name).read())).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise TapetumError(
                f"{self.folder / name}: the manifest is damaged; delete it and run again with --overwrite"
            ) from error
        columns = {name: table[name].to_pylist() for name in Record._fields if name in table.column_names}
        columns["rejects"] = [tuple(map(tuple, rejects)) for rejects in columns["rejects"]]
        columns["damage"] = list(map(tuple, columns["damage"]))
        return [Record(*row) for row in zip(*columns.values(), strict=True)]

    def _snapshot(self, threads: Threads) -> tuple[list[str], set[Record]]:
        """A file is deleted only after its facts are in a new one, so list until nothing is new."""
        seen: set[str] = set()
        records: set[Record] = set()

        def load(name: str) -> list[Record] | None:
            try:
                return self._load(name)
            except MissingFileError:
                return None

        while True:
            names = [entry.name for entry in self.folder.walk() if entry.name not in seen]
            loaded = list(threads.wait(load, names))
            seen.update(names)
            records.update(record for found in loaded for record in found or ())
            if None not in loaded:
                return sorted(seen), records

    def read(self, threads: Threads) -> dict[str, list[Record]]:
        """Every fact, by the name of its file, oldest run first."""
        by_name = defaultdict(list)
        for record in sorted(self._snapshot(threads)[1], key=lambda record: record.run_id):
            by_name[record.name].append(record)
        return dict(by_name)

    def compact(self, threads: Threads) -> None:
        """Merge many manifests into one. Safe beside other writers: only settled matters are dropped."""
        if sum(1 for _ in self.folder.walk()) > _COMPACT_ABOVE:
            self.rewrite(_unsettled, threads)

    def rewrite(self, change: Callable[[set[Record]], Iterable[Record]], threads: Threads) -> None:
        names, records = self._snapshot(threads)
        self.write(change(records))
        list(threads.wait(lambda name: (self.folder / name).delete(), names))


def _unsettled(records: set[Record]) -> Iterator[Record]:
    """All but the intents that were carried out, and the parts of runs that went on to assemble them."""
    committed = {(record.name, record.key, record.sha256) for record in records if record.version is not None}
    finished = {
        (record.run_id, record.input)
        for record in records
        if record.version is not None and not record.name.startswith(PARTS)
    }
    for record in records:
        carried_out = record.version is None and (record.name, record.key, record.sha256) in committed
        assembled = record.name.startswith(PARTS) and (record.run_id, record.input) in finished
        if not (carried_out or assembled):
            yield record
