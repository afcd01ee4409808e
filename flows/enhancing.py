"""`tapetum enhance` and `tapetum darken`: a pipeline of one Transform."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from filelock import FileLock

from ..catalog.lease import Lease
from ..catalog.manifests import Manifests
from ..catalog.store import Store
from ..ops.enhance.darken import Darkening
from ..ops.enhance.models import find_model
from ..ops.keys import digest
from ..ops.options import DarkenOptions, EnhanceOptions, TransformOptions
from ..ops.sources import open_source
from ..ops.storage import LocalPath, PathLike, locate
from ..ops.storage.local import explained
from ..ops.treatment import Treatment
from ..tasks.commit import Target
from ..tasks.destination import Destination, check_apart
from ..tasks.result import RunResult, record_sources
from ..tasks.stages.transform import Transform
from ..tasks.steps import Progress, Steps
from .orchestration import orchestrate
from .pipeline_flow import run_sources, running
from .signatures import takes


@contextmanager
def _turn(manifests: Manifests, file: str | None, run_id: str, progress: Progress) -> Iterator[None]:
    """Runs with one output take turns, so that the second reuses the first's work. S3 has no locks, only leases."""
    place = manifests.folder / f".{file or ''}.lock"
    if not isinstance(place, LocalPath):
        (lease := Lease(place, f"run {run_id}")).acquire(lambda stage: progress(stage, 0, 0), patient=True)
        with lease.kept():
            yield
        return
    lock = FileLock(place.path)
    with explained(manifests.folder):
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except TimeoutError:
                progress("waiting for another run with this output", 0, 0)
    try:
        yield
    finally:
        lock.release()


def _transform(
    command: str,
    source: PathLike,
    output: PathLike,
    treatment: Treatment,
    options: TransformOptions,
    progress: Progress,
    **model: Any,
) -> RunResult:
    origin, goal, store = locate(source), locate(output), Store.at(options.store)
    check_apart(origin, goal, store.location)
    settings = options.model_dump(exclude={"store"}) | treatment.identity() | {"algorithm": treatment.algorithm}
    places = {"source": str(origin), "output": str(goal)}

    def flow(steps: Steps) -> RunResult:
        with running(command, store, options, settings, steps, progress, options.topics, **places, **model) as context:
            (run, _, pipeline, threads), destination = context, Destination.of(origin, goal)
            manifests = Manifests(store.manifests(destination.folder))
            with _turn(manifests, destination.file, run.id, progress):
                found, ledger = steps.run(
                    "plan",
                    lambda: (open_source(origin), destination.ledger(manifests, threads, overwrite=options.overwrite)),
                    retry=True,
                )
                target = Target(run.id, found.root, destination.folder, manifests, treatment.algorithm)
                several = len(found.recordings) > 1
                stage = Transform(command, treatment, options, destination, target, ledger, threads, several=several)
                sources = run_sources(pipeline, stage, [found], depth_allowed=options.layout != "same")
            records = [record for work in sources[0][1] if not work.fault for record in stage.records(work)]
            files = [record for record in records if record.sha256]
            made = {
                "uri": str(goal),
                "version": digest(sorted((record.name, record.sha256) for record in files))[:16],
                "kind": found.kind if options.layout == "same" else options.layout,
                "files": len(files),
                "bytes": sum(record.size for record in files),
            }
            result = steps.run("record", lambda: record_sources(run, pipeline, command, sources, made), retry=True)
        if outdated := sum(record.frames for record in records if record.algorithm < treatment.algorithm):
            result.notes.append(f"{outdated} frames are from an earlier release's algorithm; --upgrade redoes them")
        steps.summarise({"run": result.run_id, "status": result.status, **asdict(result.frames)})
        return result

    return orchestrate(command, places | settings, flow, prefect=options.prefect)


@takes(EnhanceOptions)
def enhance(source: PathLike, output: PathLike, *, options: EnhanceOptions, progress: Progress) -> RunResult:
    """Enhance every dark frame of `source` into `output`, doing only what is not yet done.

    Rejected frames and damaged logs are reported in the result. Anything else raises TapetumError.
    """
    model = find_model(options.model, options)
    return _transform("enhance", source, output, model, options, progress, model=model.name, weights=model.weights)


@takes(DarkenOptions)
def darken(source: PathLike, output: PathLike, *, options: DarkenOptions, progress: Progress) -> RunResult:
    """Write `source` as its cameras would have seen it with a fraction of the light, such as "1/300"."""
    darkening = Darkening.parse(options.exposure, options.seed, options.scene)
    return _transform("darken", source, output, darkening, options.model_copy(update={"device": "cpu"}), progress)
