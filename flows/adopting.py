"""`tapetum catalog adopt`."""

from dataclasses import asdict, dataclass

from ..catalog.ledger import Ledger
from ..catalog.logbook import Logbook
from ..catalog.manifests import Manifests, Record
from ..catalog.outputs import KnownOutput, known_outputs, schedule_outputs
from ..catalog.pointer import Pointer
from ..catalog.store import Store
from ..catalog.tables import Catalog, quote
from ..ops.errors import InputError
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.run import Run, recorded_run


@dataclass
class Adoption:
    """What `catalog adopt` attached."""

    outputs: int  # at their new place
    files: int  # of those, found as they were written
    inputs: int  # files whose source has moved
    notes: list[str]


@dataclass(frozen=True)
class _Move:
    """Everything at or below `old` is now at `new`."""

    catalog: Catalog
    old: Location
    new: Location
    threads: Threads

    def target(self, place: Location | str) -> Location | None:
        below = locate(place, follow_links=False).relative_to(self.old)
        return None if below is None else self.new / below

    def recognised(self, known: KnownOutput, target: Location) -> tuple[Location, list[Record], Ledger]:
        """The folder that a data set's files are now in, their records, and which of them match by hash."""
        _, only, manifests = known.written_in(self.catalog.store)
        named = manifests.read(self.threads)
        folder, files = (target.parent, filter(None, [target.stat()])) if only else (target, target.walk())
        # Without its time, a file is known only by its content.
        ledger = Ledger(folder, (file._replace(version="") for file in files), manifests, self.threads)
        return folder, [one for name, some in named.items() if only in (None, name) for one in some], ledger

    def attach(self, known: KnownOutput, target: Location, run: Run, result: Adoption) -> None:
        if known._replace(location=target).is_gone():
            result.notes.append(f"{target}: nothing is there, so {known.location} is not attached")
            return
        if known.kind not in ("index", "weights"):
            folder, records, ledger = self.recognised(known, target)
            if not ledger.recognised:
                result.notes.append(f"{target}: none of its files is one that was written to {known.location}")
                return
            Manifests(self.catalog.store.manifests(folder)).write(records)
            result.files += len(ledger.recognised)
            result.notes += [f"{folder / name}: not as it was written" for name in ledger.strangers()[:20]]
        query = f"SELECT * FROM datasets WHERE uri = {quote(str(known.location))} ORDER BY recorded DESC LIMIT 1"
        [row] = self.catalog.sql(query, ["datasets"]) or [{"kind": known.kind, "version": known.version}]
        row.pop("recorded", None)
        run.log(
            "datasets", [row | {"uri": str(target), "role": "output"}, {"uri": str(known.location), "role": "removed"}]
        )
        result.outputs += 1

    def carry_logbook(self, output: Location, run: Run) -> None:
        if (target := self.target(output)) and Pointer.read(target):
            outcomes = Logbook(self.catalog, output).latest.values()
            run.log("logs", [asdict(outcome) | {"output": str(target)} for outcome in outcomes])

    def repoint_inputs(self, known: KnownOutput) -> int:
        """A source has no hashes. The next run tells by its files' sizes and times whether they are the same."""
        _, _, manifests = known.written_in(self.catalog.store)
        named = manifests.read(self.threads)
        inputs = {record.input for records in named.values() for record in records}
        moved = {name: str(target) for name in inputs if (target := self.target(name)) and target.stat()}
        if moved:
            manifests.rewrite(
                lambda old: [one._replace(input=moved.get(one.input, one.input)) for one in old], self.threads
            )
        return sum(records[-1].input in moved for records in named.values())

    def repoint_schedule(self, output: Location, run: Run) -> bool:
        if (pointer := Pointer.read(output)) is None or (source := self.target(pointer.source)) is None:
            return False
        pointer.model_copy(update={"source": str(source)}).write(output, run.id)
        return True


def catalog_adopt(old: PathLike, new: PathLike, *, store: PathLike | None = None) -> Adoption:
    """Tell the catalog that the outputs or sources at or below `old` are now at `new`, so that nothing is redone."""
    catalog, before, after = Catalog(Store.at(store)), locate(old, follow_links=False), locate(new)
    if after.stat() is None and next(after.walk(), None) is None:
        raise InputError(f"{after}: nothing is there; move the files first")
    if after.relative_to(before) is not None or before.relative_to(after) is not None:
        raise InputError(f"{after}: one of the two places holds the other; name them more closely")
    outputs, result = known_outputs(catalog, None), Adoption(0, 0, 0, [])
    settings = {"old": str(before), "new": str(after)}
    with recorded_run(catalog.store, "catalog adopt", settings) as run, Threads(usable_cores()) as threads:
        move = _Move(catalog, before, after, threads)
        for output in schedule_outputs(catalog, before):
            move.carry_logbook(output, run)
        for known in outputs:
            if target := move.target(known.location):
                move.attach(known, target, run, result)
        result.inputs = sum(map(move.repoint_inputs, known_outputs(catalog, None)))
        schedules = sum(move.repoint_schedule(output, run) for output in schedule_outputs(catalog, None))
        if not (result.outputs or result.inputs or schedules):
            cause = result.notes[0] if result.notes else f"{before}: the catalog knows no output or source here"
            raise InputError(f"{cause}; `tapetum catalog ls` lists what it knows")
        run.finish("done")
    return result
