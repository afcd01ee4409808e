"""The flow behind every command that turns a source into an output: plan, process, record."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from typing import Any

from filelock import FileLock

from ..catalog.manifests import Manifests
from ..catalog.store import Store
from ..ops.sources import open_source
from ..ops.storage import LocalPath, PathLike, locate
from ..ops.storage.local import explained
from ..ops.threads import Threads, usable_cores
from ..ops.treatment import Treatment
from ..tasks.commit import Target
from ..tasks.destination import Destination, check_apart
from ..tasks.execute import execute
from ..tasks.job import Progress, Settings
from ..tasks.plan import Plan, Planner
from ..tasks.result import RunResult, record_result
from ..tasks.run import recorded_run
from .orchestration import Steps, orchestrate


def _turn(manifests: Manifests, file: str | None, progress: Progress) -> AbstractContextManager[Any]:
    """Runs with one output take turns, so that the second reuses the first's work. S3 has no such lock."""
    if not isinstance(manifests.folder, LocalPath):
        return nullcontext()
    lock = FileLock(manifests.folder.path / f".{file or ''}.lock")
    with explained(manifests.folder):
        while True:
            try:
                return lock.acquire(timeout=1)
            except TimeoutError:
                progress("waiting for another run with this output", 0, 0)


def treat(
    command: str,
    source: PathLike,
    output: PathLike,
    treatment: Treatment,
    *,
    store: PathLike | None,
    settings: Settings,
    progress: Progress,
    model: str | None = None,
    weights: bytes | None = None,
) -> RunResult:
    origin, goal, records = locate(source), locate(output), Store.at(store)
    check_apart(origin, goal, records.location)
    described = asdict(settings) | treatment.identity() | {"algorithm": treatment.algorithm}
    columns = {"source": str(origin), "output": str(goal), "model": model}

    def flow(steps: Steps) -> RunResult:
        with (
            recorded_run(records, command, described, weights=weights, flow_run_id=steps.flow_run_id, **columns) as run,
            Threads(usable_cores()) as threads,
        ):
            destination = Destination.of(origin, goal)
            manifests = Manifests(records.manifests(destination.folder))

            def plan_work() -> Plan:
                found = open_source(origin)
                ledger = destination.ledger(manifests, threads, overwrite=settings.overwrite)
                target = Target(run.id, found.root, destination.folder, manifests, treatment.algorithm)
                return Planner(treatment, settings, destination, ledger).plan(found, target, threads, progress)

            with _turn(manifests, destination.file, progress):
                plan = steps.run("plan", plan_work, retry=True)
                execution = steps.run("process", lambda: execute(plan, treatment, settings, threads, progress))
            result = steps.run("record", lambda: record_result(run, plan, execution, settings, goal), retry=True)
        steps.summarise({"run": result.run_id, "status": result.status, **asdict(result.frames)})
        return result

    return orchestrate(command, columns | described, flow, prefect=settings.prefect)
