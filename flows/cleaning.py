"""`tapetum catalog gc`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from ..catalog.garbage import UNUSED, Garbage, GarbageCollector
from ..catalog.lease import BusyError, Lease
from ..catalog.logbook import Logbook
from ..catalog.outputs import known_outputs, schedule_outputs
from ..catalog.pointer import Pointer
from ..catalog.store import Store
from ..catalog.tables import Catalog
from ..ops.errors import InputError
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.run import Run, recorded_run


@dataclass(frozen=True)
class Collection:
    """What `catalog gc` found, and whether it deleted it."""

    deleted: bool
    bytes: int
    garbage: list[Garbage]
    notes: list[str]


def _retire(catalog: Catalog, run: Run, output: Location, pointer: Pointer, versions: set[str]) -> None:
    """Done before any file goes, so that neither a rollback nor a run counts on a half-deleted version."""
    earlier = tuple(recipe for recipe in pointer.earlier if versions.isdisjoint(recipe.versions.values()))
    pointer.model_copy(update={"earlier": earlier}).write(output, run.id)
    outcomes = (one for one in Logbook(catalog, output).latest.values() if one.version in versions)
    run.log("logs", [asdict(replace(one, status="removed", reason=None)) | {"output": str(output)} for one in outcomes])
    run.log("datasets", [{"uri": str(output / version), "role": "removed"} for version in versions])


def _delete(garbage: Garbage, threads: Threads) -> None:
    folder = locate(garbage.path)
    for name in (in_order := [name for name in garbage.files if name.startswith("versions/")]):
        (folder / name).delete()
    list(threads.wait(lambda name: (folder / name).delete(), set(garbage.files).difference(in_order)))
    folders = {"/".join(name.split("/")[:depth]) for name in garbage.files for depth in range(name.count("/") + 1)}
    for name in () if folder.remote else sorted(folders, reverse=True):
        (folder / name).delete()  # if it is empty


def catalog_gc(
    path: PathLike | None = None,
    *,
    delete: bool = False,
    keep: int = 1,
    grace_hours: float = 168,
    forget: bool = False,
    store: PathLike | None = None,
    on_list: Callable[[list[Garbage]], None] = lambda _: None,
) -> Collection:
    """List what Tapetum wrote and nothing refers to. With `delete`, hand that list to `on_list`, then delete it.

    A schedule keeps its current versions and `keep` earlier ones, and is left alone while it is running.
    """
    if not (keep >= 0 and 0 <= grace_hours < 1e6):
        raise InputError("--keep and --grace-hours must be 0 or more, and under a million")
    catalog, place = Catalog(Store.at(store)), None if path is None else locate(path)
    if original := catalog.store.original():
        raise InputError(
            f"{catalog.store.location}: a copy of {original.location}, whose outputs it would delete; use that store"
        )
    outputs, garbage, notes, retiring = known_outputs(catalog, place), [], [], []
    with Threads(usable_cores()) as threads, ExitStack() as stack:
        collector = GarbageCollector(catalog, threads, 3600 * grace_hours)
        for output in filter(Pointer.read, schedule_outputs(catalog, place)):
            try:
                if delete:
                    (lease := Lease(output, "catalog gc")).acquire(lambda _: None, patient=False)
                    stack.enter_context(lease.kept())
            except BusyError as busy:
                notes.append(f"{busy}, so its versions are left alone")
                continue
            if pointer := Pointer.read(output):
                found = collector.versions(output, pointer, keep, notes)
                if found := [one for one in found if place is None or locate(one.path).relative_to(place) is not None]:
                    garbage += found
                    retiring.append((output, pointer, {locate(one.path).relative_to(output) or "" for one in found}))
        whole = {one.path for one in garbage}
        garbage += [one for known in outputs if str(known.location) not in whole for one in collector.leftovers(known)]
        if place is None:
            garbage += [*collector.scratch(catalog.store.location), *collector.variants(outputs), *collector.caches()]
        garbage = list({(one.path, one.reason): one for one in garbage}.values())
        gone = [str(known.location) for known in outputs if forget and known.is_gone()]
        notes += [f"{uri} is gone, and {'is now' if delete else 'would be'} forgotten" for uri in gone]
        if delete and (garbage or gone):
            on_list(garbage)
            settings = {"keep": keep, "grace_hours": grace_hours, "deleted": [one.path for one in garbage]}
            with recorded_run(catalog.store, "catalog gc", settings) as run:
                run.log("datasets", [{"uri": uri, "role": "removed"} for uri in gone])
                run.log("datasets", [{"uri": one.path, "role": "removed"} for one in garbage if one.reason == UNUSED])
                for schedule in retiring:
                    _retire(catalog, run, *schedule)
                for one in garbage:
                    _delete(one, threads)
                run.log_metrics({"bytes_freed": sum(one.bytes for one in garbage)})
                run.finish("done")
    return Collection(delete, sum(one.bytes for one in garbage), garbage, notes)
