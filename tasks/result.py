"""What a pipeline's run came to, and its entry in the catalog."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..ops.sensor.notes import COUNTS, sensor_notes
from ..ops.sinks.sink import Tally
from ..ops.sources import Source
from ..ops.storage import Location
from .pipeline import Pipeline
from .run import Run
from .stage import Work

if TYPE_CHECKING:
    from ..ops.index.versions import Version


@dataclass(frozen=True)
class Frames:
    """The frames of the chosen cameras. The total is the sum of the rest."""

    total: int
    written: int
    reused: int
    rejected: int


@dataclass(frozen=True)
class Rejected:
    """A frame that could not be used."""

    name: str
    reason: str


@dataclass(frozen=True)
class RunResult:
    """What `enhance`, `darken` or `index build` came to."""

    run_id: str
    status: str  # "done", or "partial" if a recording is damaged or rejects are over the budget
    output: str
    frames: Frames
    copied: int  # images passed on byte for byte: depth, masks, labels and streams not chosen
    rejects: list[Rejected]
    damage: list[str]
    notes: list[str]
    executor: str
    metrics: dict[str, float]


def dataset_read(source: Source, frames: int) -> dict[str, Any]:
    return {
        "uri": str(source.location),
        "version": source.version,
        "role": "input",
        "kind": source.kind,
        "files": len(source.files),
        "bytes": sum(file.size for file in source.files),
        "frames": frames,
    }


def index_made(index: Location, version: "Version") -> dict[str, Any]:
    files = version.files()
    made = {"uri": str(index), "version": str(version.number), "role": "output", "kind": "index"}
    return made | {"files": len(files), "bytes": sum(file.size for file in files), "frames": version.rows}


def finish_run(
    run: Run, pipeline: Pipeline, status: str, frames: Frames, metrics: dict[str, float], **columns: Any
) -> dict[str, float]:
    """The last writes of every run that had a pipeline. Gives its metrics."""
    executor, sums = pipeline.executor, pipeline.sums
    executor.release()
    metrics = metrics | {name: value for name, value in sums.items() if name.startswith(("seconds.", *COUNTS))}
    metrics |= {"seconds.total": run.seconds, "frames_per_second": frames.written / run.seconds}
    metrics["retries"] = executor.retries
    if sums["treated"]:
        metrics |= {f"brightness.{when}": sums[when] / sums["treated"] for when in ("before", "after")}
        metrics |= {name: sums[name] for name in ("unchanged", "merged")}
    run.log_samples(pipeline.samples)
    run.log_metrics(metrics)
    run.finish(status, executor=executor.name, workers=json.dumps(executor.workers), **vars(frames), **columns)
    return metrics


def _tally(works: Iterable[Work], stage: str) -> Tally:
    """A recording that could not even be surveyed counts as damage."""
    total = Tally()
    for work in works:
        total.add(Tally(damage=[str(work.fault)]) if work.fault else work.results[stage].tally)
    return total


def record_sources(
    run: Run,
    pipeline: Pipeline,
    stage: str,
    sources: Sequence[tuple[Source, Sequence[Work]]],
    made: dict[str, Any],
    **columns: Any,
) -> RunResult:
    """Finish a run of one stage over whole sources. `made` is its output's row among the data sets."""
    total, datasets, works = Tally(), [], [work for _, own in sources for work in own]
    for source, own in sources:
        total.add(tally := _tally(own, stage))
        datasets.append(dataset_read(source, tally.frames + len(tally.rejects)))
        run.log("rejects", [{"source": str(source.location), **reject._asdict()} for reject in tally.rejects])
    run.log("datasets", [*datasets, {"role": "output", "frames": total.frames} | made])
    written = sum(work.results[stage].written for work in works if not work.fault)
    frames = Frames(total.frames + len(total.rejects), written, total.frames - written, len(total.rejects))
    damage = list(dict.fromkeys(total.damage))
    status = "partial" if damage or frames.rejected > pipeline.options.budget(frames.total) else "done"
    columns |= {"source_version": datasets[0]["version"], "output_version": made["version"], "copied": total.copied}
    metrics = finish_run(run, pipeline, status, frames, {}, error="; ".join(damage) or None, **columns)
    notes = sensor_notes(metrics) + [note for work in works if work.survey for note in work.survey.notes]
    rejects = [Rejected(*reject) for reject in total.rejects]
    return RunResult(
        run.id, status, made["uri"], frames, total.copied, rejects, damage, notes, pipeline.executor.name, metrics
    )
