"""`tapetum index build`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from ..catalog.store import Store
from ..ops.describe.backbone import find_backbone
from ..ops.errors import InputError
from ..ops.index.contents import Contents, tally
from ..ops.index.creation import Wishes, parse_memory
from ..ops.index.revision import Reviser
from ..ops.index.versions import Version, find_latest
from ..ops.sinks.sink import Tally
from ..ops.sources import open_source
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.destination import check_apart
from ..tasks.dispatch import Execution
from ..tasks.index_build import build
from ..tasks.index_plan import IndexPlan, plan_index
from ..tasks.job import Device, Executor, Progress, Settings, no_progress
from ..tasks.result import Frames, Rejected, dataset_read, run_metrics
from ..tasks.run import Run, recorded_run
from .index_upkeep import IndexInfo, describe_index, record_version
from .orchestration import Steps, orchestrate


@dataclass(frozen=True)
class IndexResult:
    run_id: str
    status: str  # "done", or "partial" if a recording is damaged or rejects are over the budget
    frames: Frames
    thinned: int  # of the frames written or reused, those left out as near-identical
    rejects: list[Rejected]
    damage: list[str]
    notes: list[str]
    executor: str
    metrics: dict[str, float]
    index: IndexInfo


def _record(
    run: Run, index: Location, plan: IndexPlan, version: Version, contents: Contents, execution: Execution
) -> IndexResult:
    total, rows, counted = Tally(damage=list(plan.damage)), 0, set()
    for source, inputs in plan.sources:
        receipts = [receipt for one in inputs for receipt in one.receipts(contents)]
        receipts = [receipt for receipt in receipts if id(receipt) not in counted]  # sources may overlap
        counted.update(map(id, receipts))
        total.add(own := tally(receipts))
        total.damage += [damage for one in inputs for damage in one.damage]
        rows += sum(receipt["rows"] for receipt in receipts)
        run.log("datasets", [dataset_read(source, own.frames + len(own.rejects))])
        run.log("rejects", [{"source": str(source.location), **reject._asdict()} for reject in own.rejects])
    written, damage = min(total.frames, round(execution.sums["indexed"])), list(dict.fromkeys(total.damage))
    frames = Frames(total.frames + len(total.rejects), written, total.frames - written, len(total.rejects))
    status = "partial" if damage or frames.rejected > execution.settings.budget(frames.total) else "done"
    metrics = run_metrics(execution, written, run.seconds)
    run.log_metrics(metrics)
    record_version(
        run,
        index,
        version,
        status,
        source_version=plan.sources[0][0].version,
        executor=execution.executor,
        workers=json.dumps(execution.workers),
        error="; ".join(damage) or None,
        **vars(frames),
    )
    rejects, info = [Rejected(*reject) for reject in total.rejects], describe_index(index, version)
    return IndexResult(
        run.id, status, frames, total.frames - rows, rejects, damage, plan.notes, execution.executor, metrics, info
    )


def index_build(
    index: PathLike,
    *sources: PathLike,
    descriptor: PathLike | None = None,
    model: PathLike | None = None,
    local_features: bool | None = None,
    thin: bool | None = None,
    memory: str | int | None = None,
    backbone: PathLike | None = None,
    topics: Sequence[str] = (),
    poses: str | None = None,
    executor: Executor = "auto",
    device: Device = "auto",
    workers: int | None = None,
    shard_frames: int | None = None,
    max_rejected: int | str = 0,
    prefect: bool = False,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> IndexResult:
    """Describe the frames of `sources` that `index` lacks, and publish them. The index is made if it is new.

    `descriptor`, `model` (the enhancer) and `local_features` are fixed then; `thin` and `memory` hold until changed.
    """
    folder, origins, records = locate(index), [locate(source) for source in sources], Store.at(store)
    if not origins:
        raise InputError(f"{folder}: no source was named; name the images or logs to index")
    for origin in origins:
        check_apart(origin, folder, records.location)
    settings = Settings(topics, "same", poses, executor, device, workers, shard_frames, max_rejected, prefect=prefect)
    wishes = Wishes(descriptor, model, local_features)
    changes = {"thin": thin, "memory": None if memory is None else parse_memory(memory)}
    changes = {name: value for name, value in changes.items() if value is not None}
    described = asdict(settings) | changes | {"sources": list(map(str, origins))}
    columns: dict[str, Any] = {"source": str(origins[0]), "output": str(folder)}

    def flow(steps: Steps) -> IndexResult:
        with (
            recorded_run(records, "index build", described, flow_run_id=steps.flow_run_id, **columns) as run,
            Threads(usable_cores()) as threads,
        ):
            weights = cache(lambda: find_backbone(backbone))
            reviser = Reviser(folder, run.id, threads, device, lambda stage: progress(stage, 0, 0), changes)

            def plan_work() -> IndexPlan:
                if version := find_latest(folder):
                    wishes.check(folder, version.models)
                found = [open_source(origin) for origin in dict.fromkeys(origins)]
                contents = Contents(folder, version, [one for source in found for one in source.recordings], threads)
                plan = plan_index(found, contents, settings, threads, progress)
                if version is None:
                    weights()  # a missing backbone leaves no index behind
                    wishes.create(folder, run.id)
                return plan

            plan = steps.run("plan", plan_work, retry=True)
            built = steps.run("describe", lambda: build(plan, reviser, weights, settings, progress), retry=True)
            result = steps.run("record", lambda: _record(run, folder, plan, *built), retry=True)
        steps.summarise({"run": result.run_id, "status": result.status, **asdict(result.frames)})
        return result

    return orchestrate("index-build", columns | described, flow, prefect=prefect)
