"""Finding what Tapetum wrote and nothing refers to any more."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from ..ops.cache_folder import cache_folder
from ..ops.sinks.sink import PARTS
from ..ops.storage import Entry, Location, locate
from ..ops.storage.local import is_abandoned
from ..ops.threads import Threads
from .ledger import Ledger
from .logbook import Logbook
from .manifests import Manifests, Record
from .outputs import KnownOutput, is_near
from .pointer import Pointer
from .tables import Catalog, quote

_LEAST_INDEX_GRACE = 24 * 3600  # seconds: a builder may take hours to publish the files that it has written
UNUSED = "enhanced for SLAM trials, and not used lately"
_SLAM_RUNNING = """
SELECT 1 FROM runs WHERE starts_with(command, 'slam') AND status = 'running' AND started > now() - INTERVAL '7 days'
"""
_REFERENCES = """
SELECT DISTINCT input AS uri FROM trials WHERE run_id IN (SELECT trials_run_id FROM baselines)
UNION SELECT uri FROM datasets WHERE role = 'input'
    AND run_id IN (SELECT run_id FROM runs WHERE command = 'index build')
UNION SELECT source FROM runs WHERE command = 'reprocess'
UNION SELECT source FROM runs WHERE status = 'running' AND source IS NOT NULL AND started > now() - INTERVAL '7 days'
"""


@dataclass(frozen=True)
class Garbage:
    """Files below one folder that can be deleted, and why."""

    path: str  # a folder
    reason: str
    files: list[str]  # below it, in the order to delete them
    bytes: int


def _heap(folder: Location, reason: str, entries: list[Entry]) -> Iterator[Garbage]:
    if entries:
        yield Garbage(str(folder), reason, [entry.name for entry in entries], sum(entry.size for entry in entries))


@dataclass
class GarbageCollector:
    """Finds garbage. It deletes nothing itself."""

    catalog: Catalog
    threads: Threads
    grace: float  # seconds

    def _parts(self, known: KnownOutput) -> Iterator[Garbage]:
        """Only those that no job could carry on from: their input has changed, or their output has been made."""
        folder, _, manifests = known.written_in(self.catalog.store)
        old = (entry for entry, arrived in (folder / PARTS).arrivals() if arrived < time.time() - self.grace)
        if not (entries := [entry._replace(name=f"{PARTS}/{entry.name}") for entry in old]):
            return
        ledger = Ledger(folder, entries, manifests, self.threads)
        facts = (
            one for name, some in manifests.read(self.threads).items() if not name.startswith(PARTS) for one in some
        )
        made = {one.input: one.run_id for one in sorted(facts, key=lambda one: one.run_id) if one.version is not None}

        def is_stale(record: Record | None) -> bool:
            if record is None or made.get(record.input, "") >= record.run_id:
                return record is not None
            found = locate(record.input).stat()
            return found is None or found[1:] != (record.input_size, record.input_version)

        yield from _heap(folder, "parts that a killed run left", [e for e in entries if is_stale(ledger.maker(e.name))])

    def scratch(self, folder: Location) -> Iterator[Garbage]:
        entries = () if folder.remote else folder.walk(hidden=True)
        yield from _heap(
            folder, "half-written by a killed process", [e for e in entries if is_abandoned(e.name.rpartition("/")[2])]
        )

    def leftovers(self, known: KnownOutput) -> Iterator[Garbage]:
        if known.kind == "index" and not known.is_gone():
            from ..ops.index.cleanup import unused_files
            from ..ops.index.versions import find_latest

            unused = (
                unused_files(known.location, max(self.grace, _LEAST_INDEX_GRACE)) if find_latest(known.location) else []
            )
            yield from _heap(known.location, "no recent version of the index needs them", unused)
        elif known.kind not in ("index", "weights"):
            yield from self._parts(known)
        yield from self.scratch(known.location)

    @cached_property
    def _referred(self) -> list[Location]:
        return [
            locate(row["uri"]) for row in self.catalog.sql(_REFERENCES, ["trials", "baselines", "datasets", "runs"])
        ]

    @cached_property
    def _horizon(self) -> datetime:
        return datetime.now(UTC) - timedelta(seconds=self.grace)

    def _ledger(self, folder: Location) -> Ledger:
        return Ledger(folder, folder.walk(), Manifests(self.catalog.store.manifests(folder)), self.threads)

    def variants(self, outputs: list[KnownOutput]) -> Iterator[Garbage]:
        """Sequences that `slam run` and `slam gate` enhanced into the store."""
        query = (
            "SELECT uri, max(recorded) AS used FROM (SELECT uri, recorded FROM datasets UNION ALL "
            "SELECT input, coalesce(finished, started) FROM trials JOIN runs USING (run_id)) GROUP BY uri"
        )
        if self.catalog.sql(_SLAM_RUNNING, ["runs"]):
            return
        rows = self.catalog.sql(query, ["trials", "runs", "datasets"])
        wanted = [*self._referred, *(locate(row["uri"]) for row in rows if row["used"] > self._horizon)]
        for folder in (known.location for known in outputs):
            ours = folder.relative_to(self.catalog.store.location / "enhanced") is not None
            if ours and not any(is_near(place, folder) for place in wanted):
                ledger = self._ledger(folder)
                yield from _heap(folder, UNUSED, [file for name, file in ledger.files.items() if ledger.maker(name)])

    def caches(self) -> Iterator[Garbage]:
        """This user's copies of indexes. A reader fetches them again if it needs them."""
        for folder in cache_folder().glob("[0-9a-f]" * 16 + "*"):
            if folder.stat().st_mtime < time.time() - max(self.grace, _LEAST_INDEX_GRACE):
                yield from _heap(locate(folder), "a reader's cache, not opened lately", list(locate(folder).walk()))

    def _replaced(self, folder: Location, current: Location) -> list[Entry]:
        """A file may be all that is left of a log that is gone or was cut short, and an edited one is the user's."""
        old, new = self._ledger(folder), self._ledger(current)

        def is_replaced(name: str) -> bool:
            before, after = old.maker(name), new.maker(name)
            if before is None or after is None:
                return False
            return after.input_size >= before.input_size and set(after.damage) <= set(before.damage)

        return [entry for name, entry in sorted(old.files.items()) if is_replaced(name)]

    def _last_use(self, output: Location, version: str) -> datetime:
        """Readers follow the pointer, so a version is in use until the end of the run after its own last."""
        runs = f"FROM runs WHERE output = {quote(str(output))} AND command IN ('reprocess', 'rollback')"
        last = f"SELECT max(started) AS started {runs} AND strpos(settings, {quote(version)}) > 0"
        after = f"SELECT min(finished) AS finished {runs} AND status IN ('done', 'partial') AND started > ({last})"
        [row] = self.catalog.sql(f"SELECT * FROM ({last}) a, ({after}) b", ["runs"])
        return row["finished"] or row["started"] or self._horizon

    def versions(self, output: Location, pointer: Pointer, keep: int, notes: list[str]) -> Iterator[Garbage]:
        from ..ops.index.files import OURS

        kept = filter(None, (pointer.recipe, pointer.wanted, *pointer.earlier[::-1][:keep]))
        in_use = {version for recipe in kept for version in recipe.versions.values()}
        query = (
            "SELECT stage, version, max(recorded) FILTER (WHERE status != 'removed') AS used FROM logs_log "
            f"WHERE output = {quote(str(output))} AND stage IN ('enhance', 'index') GROUP BY 1, 2 ORDER BY 2"
        )
        logbook = Logbook(self.catalog, output)
        for row in self.catalog.sql(query, ["logs"]):
            folder, current = output / row["version"], pointer.recipe and pointer.recipe.versions.get(row["stage"])
            if not current or row["version"] in in_use or row["used"] is None:
                continue
            if max(row["used"], self._last_use(output, row["version"])) > self._horizon:
                continue
            if any(is_near(place, folder) for place in self._referred):
                notes.append(f"{folder} stays: a SLAM baseline, an index, a schedule or a running job refers to it")
            elif row["stage"] == "enhance":
                yield from _heap(folder, f"replaced by {current}", self._replaced(folder, output / current))
            elif lacking := logbook.made(row["version"]) - logbook.made(current):
                notes.append(f"{folder} stays: it holds logs that the current index lacks, such as {min(lacking)}")
            else:
                ours = (
                    e for e in folder.walk() if OURS.fullmatch(e.name) or re.fullmatch(r"versions/\d{12}\.json", e.name)
                )
                # Versions go first, from the latest, so that what a kill leaves is an index or none at all.
                yield from _heap(folder, f"replaced by {current}", sorted(ours, reverse=True))
