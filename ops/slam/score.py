"""A trajectory against ground truth, with evo's association, alignment and error measures."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from evo.core import geometry, metrics, sync
from evo.core.trajectory import PosePath3D

from ..errors import RecordingError
from ..sources.poses import to_matrices
from .track import Track, coverage_by_frames, coverage_by_time, split_maps, without_repeats

Alignment = Literal["se3", "sim3"]
ScoreOutcome = Literal["scored", "straight path", "still path", "too few poses", "no ground truth"]

MAX_DIFFERENCE = 0.01  # seconds between matched poses: evo's default
_STILL = 0.002  # metres of spread


@dataclass(frozen=True)
class Score:
    """A trajectory's coverage and errors."""

    outcome: ScoreOutcome
    coverage: float
    maps: int
    poses: int  # in the largest map
    matched: int = 0
    matched_share: float = 0
    ate_rmse_m: float | None = None
    ate_median_m: float | None = None
    ate_max_m: float | None = None
    rpe_rmse_m: float | None = None  # over one second
    rpe_rmse_deg: float | None = None
    scale: float | None = None


@dataclass(frozen=True)
class Aligned:
    """Matched poses, with the estimate moved onto the truth."""

    outcome: ScoreOutcome
    truth: Track
    estimate: Track  # the positions are aligned; the rotations are as estimated
    scale: float = 1
    errors: np.ndarray | None = None  # metres


def _match(truth: Track, estimate: Track, tolerance: float) -> tuple[Track, Track]:
    """As evo does: each pose of the shorter takes the nearest of the longer."""
    if len(estimate) > len(truth):
        truths, estimates = sync.matching_time_indices(truth.times, estimate.times, tolerance)
    else:
        estimates, truths = sync.matching_time_indices(estimate.times, truth.times, tolerance)
    return truth[np.array(truths, int)], estimate[np.array(estimates, int)]


def _spread(track: Track) -> np.ndarray:
    """The deviation along each principal axis, largest first."""
    return np.linalg.svd(track.poses[:, :3] - track.poses[:, :3].mean(axis=0), compute_uv=False) / len(track) ** 0.5


def _positions(points: np.ndarray) -> PosePath3D:
    return PosePath3D(points, np.tile([1.0, 0, 0, 0], (len(points), 1)))


def align(truth: Track, estimate: Track, alignment: Alignment, tolerance: float = MAX_DIFFERENCE) -> Aligned:
    if len(truth) and len(estimate):
        truth, estimate = _match(truth, estimate, tolerance)
    if min(len(truth), len(estimate)) < 3:
        return Aligned("too few poses", truth[: len(estimate)], estimate[: len(truth)])
    true_spread, spread = _spread(truth), _spread(estimate)
    outcome: ScoreOutcome = "straight path" if true_spread[1] < 1e-3 * true_spread[0] else "scored"
    if true_spread[0] < _STILL or spread[0] < 1e-9:
        outcome = "still path"
        if alignment == "sim3":  # any scale would do, and the best is zero
            return Aligned(outcome, truth, estimate)

    wanted, found = truth.poses[:, :3], estimate.poses[:, :3]
    try:
        rotation, shift, scale = geometry.umeyama_alignment(found.T, wanted.T, alignment == "sim3")
    except geometry.GeometryException:
        # The turn about a line is free, and leaves the error as it is. A tremor in both settles it.
        tremor = np.random.default_rng(0).normal(0, 1e-6 * max(1, true_spread[0]), found.shape)
        rotation, shift, scale = geometry.umeyama_alignment(
            (found + tremor).T, (wanted + tremor).T, alignment == "sim3"
        )
        outcome = "straight path" if outcome == "scored" else outcome
    moved = scale * found @ rotation.T + shift
    error = metrics.APE(metrics.PoseRelation.translation_part)
    error.process_data((_positions(wanted), _positions(moved)))
    return Aligned(
        outcome, truth, replace(estimate, poses=np.hstack([moved, estimate.poses[:, 3:]])), scale, error.error
    )


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def _relative_errors(aligned: Aligned, estimate: Track) -> tuple[float | None, float | None]:
    """Drift between poses a second apart, or ten rows apart if there are no stamps."""
    times = aligned.estimate.times / (1 if estimate.stamped else 10)
    rows = np.unique(np.floor(times - times[0] + 1e-6), return_index=True)[1]
    if len(rows) < 2:
        return None, None
    original = estimate.poses[np.searchsorted(estimate.times, aligned.estimate.times[rows])]
    scaled = original * np.repeat([aligned.scale, 1], [3, 4])
    truth, found = (PosePath3D(poses_se3=list(to_matrices(poses))) for poses in (aligned.truth.poses[rows], scaled))
    drift = []
    for relation in (metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg):
        error = metrics.RPE(relation)
        error.process_data((truth, found))
        drift.append(rmse(error.error))
    return drift[0], drift[1]


def check_clocks(truth: np.ndarray, estimate: np.ndarray, names: tuple[object, object]) -> None:
    """Both are sorted seconds."""
    if len(truth) and len(estimate) and (estimate[0] > truth[-1] or estimate[-1] < truth[0]):
        ranges = (
            f"{name} runs from {t[0]:.3f} to {t[-1]:.3f}" for name, t in zip(names, (truth, estimate), strict=True)
        )
        raise RecordingError(f"the times do not meet: {', and '.join(ranges)}; write both in seconds on one clock")


def score(
    truth: Track | None,
    estimate: Track,
    alignment: Alignment,
    *,
    frames: np.ndarray | None = None,
    keyframes: bool = False,
    tolerance: float = MAX_DIFFERENCE,
) -> tuple[Score, Track]:
    """The score of the estimate's largest map, and that map.

    Coverage is by frame if the times of the `frames` are known and the poses are not just `keyframes`.
    """
    maps = split_maps(estimate)
    tracked = without_repeats(maps[0], truth)
    whole = frames if frames is not None else (truth or estimate).times
    if not len(tracked):
        coverage = 0.0
    elif (frames is not None and not keyframes) or not estimate.stamped:
        coverage = coverage_by_frames(tracked.times, whole)
    else:
        coverage = coverage_by_time(tracked.times, whole[0], whole[-1])
    result = Score("no ground truth", coverage, len(maps) if len(estimate) else 0, len(maps[0]))
    if truth is None:
        return result, maps[0]

    aligned = align(truth, maps[0], alignment, tolerance)
    matched = len(aligned.estimate)
    result = replace(result, outcome=aligned.outcome, matched=matched, matched_share=matched / max(1, len(maps[0])))
    if (errors := aligned.errors) is None:
        return result, maps[0]
    drift, turn = _relative_errors(aligned, maps[0])
    absolute = {"ate_rmse_m": rmse(errors), "ate_median_m": float(np.median(errors)), "ate_max_m": float(errors.max())}
    return replace(result, rpe_rmse_m=drift, rpe_rmse_deg=turn, scale=float(aligned.scale), **absolute), maps[0]
