"""`tapetum index eval`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np
from scipy.spatial import KDTree

from ..catalog.store import Store
from ..ops.errors import InputError
from ..ops.index.filters import Filter
from ..ops.index.hits import Answer
from ..ops.index.search import Searcher
from ..ops.index.truth import Truth
from ..ops.metrics.retrieval import Retrieval, retrieval
from ..ops.options import Device
from ..ops.sources.traversals import FrameRef
from ..ops.storage import PathLike, locate
from ..tasks.result import Rejected
from ..tasks.run import recorded_run
from ..tasks.steps import Progress, no_progress
from .querying import PlaceIndex, QueryOptions, query_filter

RANKS = 25
_MOST = 5_000_000  # reference frames, whose positions are all held in memory


@dataclass(frozen=True)
class Evaluation(Retrieval):
    """What `index eval` measured."""

    run_id: str
    rejects: list[Rejected]
    damage: list[str]


class _Reference(NamedTuple):
    """An indexed frame's position."""

    pose: list[float] | None
    traversal: str
    number: int
    segment: int
    row: int


def _references(searcher: Searcher, only: Filter) -> list[_Reference]:
    pairs = zip(searcher.segments, only.common(searcher.segments), strict=True)
    rows = [np.arange(reader.segment.rows) if mask is None else np.flatnonzero(mask) for reader, mask in pairs]
    if not 0 < (count := sum(map(len, rows))) <= _MOST:
        raise InputError(f"{searcher.index}: {count} frames to evaluate against; choose 1 to {_MOST} with --source")
    references = []
    for segment, (reader, some) in enumerate(zip(searcher.segments, rows, strict=True)):
        columns = reader.frames.select(["pose", "traversal", "number"]).take(some).to_pydict().values()
        references += [_Reference(*values, segment, row) for *values, row in zip(*columns, some, strict=True)]  # pyright: ignore
    return references


def _answerable(answer: Answer, near: list[_Reference], searcher: Searcher, only: Filter) -> bool:
    """Whether any frame of its place is left once its own neighbours are excluded."""
    spot = FrameRef(
        answer.source, answer.query, answer.stream, answer.time, None, answer.file, answer.traversal, answer.number
    )
    allowed = only.apart_from(spot, searcher.segments, [None] * len(searcher.segments))
    return any((mask := allowed[one.segment]) is None or mask[one.row] for one in near)


def index_eval(
    index: PathLike,
    source: PathLike,
    *,
    tolerance: int | None = None,
    radius: float | None = None,
    positions: PathLike | None = None,
    index_positions: PathLike | None = None,
    backbone: PathLike | None = None,
    device: Device = "auto",
    topics: Sequence[str] = (),
    poses: str | None = None,
    store: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Unpack[QueryOptions],
) -> Evaluation:
    """Query by `source`, and count a hit as correct within `tolerance` frames (2 by default) or a `radius`."""
    truth, only, origin = Truth(tolerance, radius), query_filter(options), locate(source)
    files = [None if file is None else locate(file) for file in (positions, index_positions)]
    with PlaceIndex(index, backbone=backbone, device=device) as opened:
        searcher, descriptor = opened.matcher.searcher, opened.version.models.descriptor
        references = _references(searcher, only)
        where = truth.coordinates(references, opened.location, files[1])
        spots = (walk := opened.walk(origin, topics, poses)).spots
        queries = truth.coordinates(spots, origin, files[0])
        settings = {name: str(value) for name, value in options.items()} | vars(truth)
        settings |= {"index": str(opened.location), "index_version": opened.version.number}
        with recorded_run(Store.at(store), "index eval", settings, source=str(origin), model=descriptor.name) as run:
            options["top"] = RANKS
            result = opened.answer(walk, progress, options)
            own = {(spot.traversal, spot.number): point for spot, point in zip(spots, queries, strict=True)}
            answers = [one for one in result.results if np.isfinite(own[one.traversal, one.number]).all()]
            known = np.flatnonzero(np.isfinite(where).all(1))
            tree = KDTree(where[known])
            correct, answerable = np.zeros((len(answers), RANKS), bool), np.zeros(len(answers), bool)
            for row, answer in enumerate(answers):
                near = [
                    references[known[n]]
                    for n in tree.query_ball_point(own[answer.traversal, answer.number], truth.reach)
                ]
                right = {(one.traversal, one.number) for one in near}
                correct[row, : len(answer.hits)] = [(hit.traversal, hit.number) in right for hit in answer.hits]
                answerable[row] = _answerable(answer, near, searcher, only)
            if not answerable.any():
                raise InputError(f"{origin}: no frame has its place in {opened.location}; check the radius and poses")
            scores = np.array([answer.hits[0].score if answer.hits else np.nan for answer in answers])
            measured = retrieval(correct, scores, answerable)
            run.log_metrics({f"recall@{rank}": value for rank, value in measured.recall.items()})
            run.log_metrics(
                {name: getattr(measured, name) for name in ("average_precision", "recall_at_full_precision")}
            )
            run.finish("done", weights_sha256=descriptor.sha256, total=len(spots), rejected=len(result.rejects))
    return Evaluation(**vars(measured), run_id=run.id, rejects=result.rejects, damage=result.damage)
