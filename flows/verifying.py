"""`tapetum catalog verify`."""

from dataclasses import dataclass
from itertools import chain

from ..catalog.audit import Audit, Problem
from ..catalog.outputs import known_outputs, schedule_outputs
from ..catalog.store import Store
from ..catalog.tables import Catalog
from ..ops.errors import InputError
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.steps import Progress, no_progress


@dataclass(frozen=True)
class Verification:
    """What `catalog verify` read, and what was wrong."""

    ok: bool
    outputs: int
    files: int
    bytes: int
    problems: list[Problem]


def catalog_verify(
    path: PathLike | None = None,
    *,
    quick: bool = False,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Read every output that the catalog knows, or those at `path`, and find any that is missing or altered."""
    catalog, place = Catalog(Store.at(store)), None if path is None else locate(path)
    outputs, schedules = known_outputs(catalog, place), schedule_outputs(catalog, place)
    if place and not (outputs or schedules):
        raise InputError(f"{place}: the catalog knows no output here; `tapetum catalog ls` lists them")
    files, size, problems = 0, 0, {}
    with Threads(usable_cores()) as threads:
        audit = Audit(catalog, threads, quick)
        checks = [*(audit.output(known, place) for known in outputs), *map(audit.schedule, schedules)]
        for own, problem in chain(*checks, () if place else audit.store()):
            files, size = files + 1, size + own
            problems |= {problem.path: problem} if problem else {}
            progress("files", files, 0)
    return Verification(not problems, len(outputs), files, size, list(problems.values()))
