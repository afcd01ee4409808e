"""`tapetum index info`, `remove` and `compact`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ..catalog.store import Store
from ..ops.errors import InputError
from ..ops.index.batches import Batch
from ..ops.index.cleanup import delete_unused
from ..ops.index.creation import parse_memory
from ..ops.index.revision import Reviser, under
from ..ops.index.versions import Version, latest
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.steps import Progress, no_progress


@dataclass(frozen=True)
class IndexInfo:
    """What an index holds, and how it is searched."""

    location: str
    version: int
    generation: int
    published: datetime
    frames: int
    removed: int  # frames whose space `compact` would free
    segments: int
    descriptor: str
    descriptor_sha256: str | None
    model: str | None  # the enhancer
    model_sha256: str | None
    backbone: str
    local_features: bool
    thin: bool
    width: int | None
    fitted_frames: int | None
    search: str
    recall: float  # at 10, against exact search
    recall_frames: int  # that the index held when that was measured
    search_bytes: int
    memory: int


@dataclass(frozen=True)
class UpkeepResult:
    """What `index remove` or `index compact` did."""

    run_id: str
    removed: int  # frames
    freed_bytes: int
    index: IndexInfo


def describe_index(index: Location, version: Version) -> IndexInfo:
    models, fit, lists = version.models, version.fit, version.quantiser
    return IndexInfo(
        location=str(index),
        version=version.number,
        generation=version.generation,
        published=datetime.fromtimestamp(version.published, UTC),
        frames=version.rows,
        removed=sum(segment.rows - segment.live for segment in version.segments),
        segments=len(version.segments),
        descriptor=models.descriptor.name,
        descriptor_sha256=models.descriptor.sha256,
        model=models.enhancer and models.enhancer.name,
        model_sha256=models.enhancer and models.enhancer.sha256,
        backbone=models.backbone,
        local_features=models.local_features,
        thin=version.thin,
        width=fit and fit.width,
        fitted_frames=fit and fit.frames,
        search=f"IVF{lists.lists}, {lists.dimensions}-bit RaBitQ, {lists.probes} probes" if lists else "exact",
        recall=(lists.recall or 0.0) if lists else 1.0,
        recall_frames=lists.recall_frames if lists else version.rows,
        search_bytes=sum(segment.search.size for segment in version.segments if segment.search),
        memory=version.memory,
    )


def index_info(index: PathLike) -> IndexInfo:
    """The current version of an index."""
    return describe_index(locate(index), latest(locate(index)))


def _revise(
    command: str,
    index: Location,
    store: PathLike | None,
    progress: Progress,
    settings: dict[str, Any],
    drop: Sequence[str] = (),
    grace_hours: float | None = None,
) -> UpkeepResult:
    from ..tasks.result import index_made
    from ..tasks.run import recorded_run

    described = settings | {"removed": list(drop), "grace_hours": grace_hours}
    with (
        recorded_run(Store.at(store), command, described, output=str(index)) as run,
        Threads(usable_cores()) as threads,
    ):
        reviser = Reviser(index, run.id, threads, "auto", lambda stage: progress(stage, 0, 0), settings)
        removed = 0
        if drop:
            batches = [Batch.of(index, segment) for segment in reviser.revise().segments]
            for place in drop:
                if not any((under(batch.receipts["file"], [place]) & batch.live).any() for batch in batches):
                    raise InputError(f"{place}: {index} holds nothing from here; name it as a hit's `source` or `file`")
            removed = sum(int(b.counts[under(b.receipts["file"], drop) & b.live].sum()) for b in batches)
        version = reviser.revise(drop=drop, compact=grace_hours is not None)
        freed = 0 if grace_hours is None else delete_unused(index, grace_hours * 3600, threads)
        run.log("datasets", [made := index_made(index, version)])
        descriptor = version.models.descriptor
        run.finish("done", output_version=made["version"], model=descriptor.name, weights_sha256=descriptor.sha256)
    return UpkeepResult(run.id, removed, freed, describe_index(index, version))


def index_remove(
    index: PathLike, *sources: PathLike, store: PathLike | None = None, progress: Progress = no_progress
) -> UpkeepResult:
    """Drop the frames that came from these logs, files or folders, which need not exist any more."""
    latest(locate(index))
    if not sources:
        raise InputError(f"{index}: nothing to remove was named; name a log, a file or a folder")
    return _revise("index remove", locate(index), store, progress, {}, [str(locate(source)) for source in sources])


def index_compact(
    index: PathLike,
    *,
    memory: str | int | None = None,
    grace_hours: float = 24,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> UpkeepResult:
    """Merge small segments, leave out removed frames, and delete files that no version has needed for `grace_hours`."""
    latest(locate(index))
    if not grace_hours >= 0:
        raise InputError(f"--grace-hours {grace_hours}: not a length of time; give 0 or more")
    settings = {} if memory is None else {"memory": parse_memory(memory)}
    return _revise("index compact", locate(index), store, progress, settings, grace_hours=grace_hours)
