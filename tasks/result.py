"""What a frame-processing run came to, and its entry in the catalog."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..ops.keys import digest
from ..ops.sensor.notes import COUNTS, sensor_notes
from ..ops.sources import Source
from ..ops.storage import Location
from .dispatch import Execution
from .job import Settings
from .plan import Plan
from .run import Run

if TYPE_CHECKING:
    from ..ops.index.versions import Version


@dataclass(frozen=True)
class Frames:
    total: int
    written: int
    reused: int
    rejected: int


@dataclass(frozen=True)
class Rejected:
    name: str
    reason: str


@dataclass(frozen=True)
class RunResult:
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


def run_metrics(execution: Execution, written: int, seconds: float) -> dict[str, float]:
    sums = execution.sums
    metrics = {name: value for name, value in sums.items() if name.startswith("seconds.")}
    metrics |= {"seconds.total": seconds, "frames_per_second": written / seconds, "retries": sums["retries"]}
    if sums["treated"]:
        metrics |= {f"brightness.{when}": sums[when] / sums["treated"] for when in ("before", "after")}
        metrics |= {name: sums[name] for name in ("unchanged", "merged")}
        metrics |= {name: count for name, count in sums.items() if name.startswith(COUNTS)}
    return metrics


def dataset_read(source: Source, frames: int) -> dict[str, Any]:
    return {
        "uri": str(source.location),
        "version": source.version,
        "role": "input",
        "kind": ", ".join(sorted({recording.kind for recording in source.recordings})),
        "files": len(source.files),
        "bytes": sum(file.size for file in source.files),
        "frames": frames,
    }


def index_made(index: Location, version: "Version") -> dict[str, Any]:
    files = version.files()
    made = {"uri": str(index), "version": str(version.number), "role": "output", "kind": "index"}
    return made | {"files": len(files), "bytes": sum(file.size for file in files), "frames": version.rows}


def record_result(run: Run, plan: Plan, execution: Execution, settings: Settings, output: Location) -> RunResult:
    records = [plan.records[name] for name in plan.outputs]
    tally = plan.tally()
    damage = tally.damage
    frames = Frames(tally.frames + len(tally.rejects), tally.frames - plan.reused, plan.reused, len(tally.rejects))
    status = "partial" if damage or frames.rejected > settings.budget(frames.total) else "done"
    metrics = run_metrics(execution, frames.written, run.seconds)

    source, files = plan.source, [record for record in records if record.sha256]
    read = dataset_read(source, frames.total)
    made = {
        "uri": str(output),
        "version": digest(sorted((record.name, record.sha256) for record in files))[:16],
        "role": "output",
        "kind": read["kind"] if settings.layout == "same" else settings.layout,
        "files": len(files),
        "bytes": sum(record.size for record in files),
        "frames": tally.frames,
    }
    run.log("datasets", [read, made])
    run.log("rejects", [{"source": read["uri"], **reject._asdict()} for reject in tally.rejects])
    run.log_samples(execution.samples)
    run.log_metrics(metrics)
    run.finish(
        status,
        source_version=read["version"],
        output_version=made["version"],
        executor=execution.executor,
        workers=json.dumps(execution.workers),
        copied=tally.copied,
        error="; ".join(damage) or None,
        **vars(frames),
    )
    rejects = [Rejected(*reject) for reject in tally.rejects]
    notes = sensor_notes(metrics) + plan.notes
    if outdated := sum(record.frames for record in plan.outdated()):
        notes.append(f"{outdated} frames are from an earlier release's algorithm; --upgrade redoes them")
    return RunResult(
        run.id, status, str(output), frames, tally.copied, rejects, damage, notes, execution.executor, metrics
    )
