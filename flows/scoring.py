"""`tapetum score`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..catalog.store import Store
from ..ops.errors import InputError
from ..ops.metrics.niqe import Niqe
from ..ops.metrics.scoring import METRICS, Figures, Pair, Scorer, check_paired, keys
from ..ops.sources import Source, open_source
from ..ops.sources.walk import Walk
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.job import Progress, Settings, no_progress
from ..tasks.result import Rejected, dataset_read
from ..tasks.run import recorded_run


@dataclass(frozen=True)
class Scores:
    """A figure is None where it does not apply."""

    run_id: str
    frames: int
    each: list[dict[str, str | float]]
    rejects: list[Rejected]
    damage: list[str]
    brightness: float  # in 8-bit grey levels
    psnr: float | None = None
    ssim: float | None = None
    niqe: float | None = None
    match_rate: float | None = None
    sift_points: float | None = None
    sift_reference_points: float | None = None
    sift_matches: float | None = None
    orb_features: float | None = None
    orb_repeatability: float | None = None
    orb_tracked: float | None = None
    flicker: float | None = None  # in 8-bit grey levels


def _pairs(sources: Sequence[Source], walks: Sequence[Walk[np.ndarray]]) -> Iterator[Pair]:
    """A reference is read only when it is wanted, so few wait if the two are in about the same order."""
    if len(walks) == 1:
        yield from (Pair(*frame) for frame in walks[0].frames())
        return
    own, other = (keys(source, walk.spots) for source, walk in zip(sources, walks, strict=True))
    check_paired(own, other, (sources[0].location, sources[1].location))
    references, waiting, partner = walks[1].frames(), {}, {key: place for place, key in other.items()}
    for spot, pixels in walks[0].frames():
        place = partner[own[spot.file, spot.name]]
        while place not in waiting and place not in walks[1].rejected and (frame := next(references, None)):
            waiting[frame[0].file, frame[0].name] = frame[1]
        if place in waiting:
            yield Pair(spot, pixels, waiting.pop(place))


def _chosen(metrics: str | Sequence[str] | None) -> list[str]:
    names = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics or METRICS
    if unknown := [name for name in names if name.lower() not in METRICS]:
        raise InputError(f"--metrics {unknown[0]}: unknown; choose from {', '.join(METRICS)}")
    return [name.lower() for name in names]


def score(
    source: PathLike,
    *,
    reference: PathLike | None = None,
    niqe: PathLike | None = None,
    metrics: str | Sequence[str] | None = None,
    topics: Sequence[str] = (),
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> Scores:
    """Measure the frames of `source`, against those of the same names in `reference` if there is one.

    `niqe` is the file of NIQE's parameters. By default every metric that applies is measured.
    """
    chosen, parameters = _chosen(metrics), niqe or os.environ.get("TAPETUM_NIQE")
    if metrics and "niqe" in chosen and not parameters:
        raise InputError("--metrics niqe: it needs the standard parameters; name their file with --niqe")
    if metrics and {"fidelity", "sift"} & set(chosen) and reference is None:
        raise InputError("--metrics: fidelity and sift compare frames; name a --reference")
    scorer = Scorer(chosen, Niqe.read(locate(parameters)) if parameters else None)
    sources = [open_source(locate(path)) for path in (source, reference) if path is not None]
    settings = {"metrics": chosen, "reference": reference and str(locate(reference)), "topics": Settings(topics).topics}
    with (
        recorded_run(Store.at(store), "score", settings, source=str(sources[0].location)) as run,
        Threads(usable_cores()) as threads,
    ):
        walks = [Walk(one, np.asarray, threads, topics=Settings(topics).topics, placed=False) for one in sources]
        frames: list = []
        for frame in scorer.frames(_pairs(sources, walks), threads):
            frames.append(frame)
            progress("frames", len(frames), len(walks[0].spots))
        rejects = [Rejected(*reject) for walk in walks for reject in walk.rejects]
        if not frames:
            cause = f"{rejects[0].name}: {rejects[0].reason}" if rejects else "it has no camera frames"
            raise InputError(f"{sources[0].location}: nothing to score ({cause}); name usable images")
        summary: Figures = scorer.summary(frames)
        damage = [cause for walk in walks for cause in walk.damage]
        run.log("datasets", [dataset_read(one, len(walk.spots)) for one, walk in zip(sources, walks, strict=True)])
        run.log("rejects", [{"source": str(sources[0].location), **vars(reject)} for reject in rejects])
        run.log_metrics(summary)
        total, status = len(walks[0].spots), "partial" if rejects or damage else "done"
        run.finish(status, source_version=sources[0].version, total=total, rejected=total - len(frames))
    each = [{"name": spot.name, **figures} for spot, figures in frames]
    return Scores(run.id, len(frames), each, rejects, damage, **summary)
