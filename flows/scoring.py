"""`tapetum score`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..catalog.store import Store
from ..ops.errors import InputError
from ..ops.metrics.niqe import Niqe
from ..ops.metrics.scoring import METRICS, Figures, Pair, Scorer, check_paired, keys
from ..ops.options import TopicOptions
from ..ops.report.verdict import judge_frames
from ..ops.sources import Source, open_source
from ..ops.sources.traversals import FrameRef
from ..ops.sources.walk import Walk
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.result import Rejected, dataset_read
from ..tasks.run import recorded_run
from ..tasks.steps import Progress, no_progress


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
    psnr_matched: float | None = None  # with each frame scaled to its reference's mean
    ssim_matched: float | None = None
    niqe: float | None = None
    match_rate: float | None = None
    sift_points: float | None = None
    sift_reference_points: float | None = None
    sift_matches: float | None = None
    orb_features: float | None = None
    orb_repeatability: float | None = None
    orb_tracked: float | None = None
    flicker: float | None = None  # in 8-bit grey levels
    matches_over_raw: float | None = None
    raw_matches: float | None = None
    enhanced_matches: float | None = None
    detail: float | None = None
    black: float | None = None
    shadows: float | None = None
    verdict: str | None = None  # against the raw frames: helped, hurt or no clear change


class _Partners:
    """Another source's frames, by their partners. One is read only when it is wanted, so few wait."""

    def __init__(self, own: tuple[Source, Walk[np.ndarray]], other: tuple[Source, Walk[np.ndarray]]) -> None:
        self._keys, others = (keys(source, walk.spots) for source, walk in (own, other))
        check_paired(self._keys, others, (own[0].location, other[0].location))
        self._walk, self._places = other[1], {key: place for place, key in others.items()}
        self._frames, self._waiting = self._walk.frames(), {}

    def of(self, spot: FrameRef) -> np.ndarray | None:
        """None if it was rejected."""
        place = self._places[self._keys[spot.file, spot.name]]
        while place not in self._waiting and place not in self._walk.rejected and (frame := next(self._frames, None)):
            self._waiting[frame[0].file, frame[0].name] = frame[1]
        return self._waiting.pop(place, None)


def _pairs(opened: Mapping[str, tuple[Source, Walk[np.ndarray]]]) -> Iterator[Pair]:
    partners = {role: _Partners(opened["pixels"], other) for role, other in opened.items() if role != "pixels"}
    for spot, pixels in opened["pixels"][1].frames():
        others = {role: partner.of(spot) for role, partner in partners.items()}
        if all(frame is not None for frame in others.values()):
            yield Pair(spot, pixels, **others)


def _chosen(metrics: str | Sequence[str] | None) -> list[str]:
    names = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics or METRICS
    if unknown := [name for name in names if name.lower() not in METRICS]:
        raise InputError(f"--metrics {unknown[0]}: unknown; choose from {', '.join(METRICS)}")
    return [name.lower() for name in names]


def score(
    source: PathLike,
    *,
    reference: PathLike | None = None,
    raw: PathLike | None = None,
    gap: int | None = None,
    niqe: PathLike | None = None,
    metrics: str | Sequence[str] | None = None,
    topics: Sequence[str] = (),
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> Scores:
    """Measure the frames of `source`, against those of the same names in `reference` if there is one.

    `raw` has the same frames before enhancing; `gap` is then how many frames apart they are matched.
    `niqe` is the file of NIQE's parameters. By default every metric that applies is measured.
    """
    chosen, parameters = _chosen(metrics), niqe or os.environ.get("TAPETUM_NIQE")
    if metrics and "niqe" in chosen and not parameters:
        raise InputError("--metrics niqe: it needs the standard parameters; name their file with --niqe")
    if metrics and {"fidelity", "sift"} & set(chosen) and reference is None:
        raise InputError("--metrics: fidelity and sift compare frames; name a --reference")
    if raw is None and (gap is not None or (metrics and "night" in chosen)):
        raise InputError("--gap and --metrics night compare frames with those before enhancing; name them with --raw")
    if gap is not None and gap < 0:
        raise InputError(f"--gap {gap}: give a number of frames, or 0 to match none")
    scorer = Scorer(chosen, Niqe.read(locate(parameters)) if parameters else None, gap)
    paths = {role: locate(path) for role, path in (("pixels", source), ("reference", reference), ("raw", raw)) if path}
    sources, topics = [open_source(path) for path in paths.values()], TopicOptions.of(topics=topics).topics
    settings = {"metrics": chosen, "gap": gap, "topics": topics}
    settings |= {role: str(paths[role]) if role in paths else None for role in ("reference", "raw")}
    with (
        recorded_run(Store.at(store), "score", settings, source=str(sources[0].location)) as run,
        Threads(usable_cores()) as threads,
    ):
        walks = [Walk(one, np.asarray, threads, topics=topics, placed=False, full_range=True) for one in sources]
        frames: list = []
        for frame in scorer.frames(_pairs(dict(zip(paths, zip(sources, walks, strict=True), strict=True))), threads):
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
    matches = (summary["raw_matches"], summary["enhanced_matches"]) if "raw_matches" in summary else None
    verdict = judge_frames(matches, summary.get("detail")).verdict if matches or "detail" in summary else None
    return Scores(run.id, len(frames), each, rejects, damage, **summary, verdict=verdict)
