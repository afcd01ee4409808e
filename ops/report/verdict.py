"""Whether enhancement helped a log."""

from dataclasses import dataclass, field
from typing import NamedTuple

_COVERAGE, _ERROR = 0.1, 1.25  # the least changes that count: in share, and as a ratio
_FEWER, _MORE = 0.88, 1.25  # matches over raw
_WASHED_OUT = 0.65  # of the detail in lit parts
_FEW = 15  # features, below which their ratio is chance


class SlamFigures(NamedTuple):
    """How one variant of a log was tracked."""

    coverage: float
    ate_rmse_m: float | None


@dataclass
class LogFigures:
    """Pairs are before and after."""

    name: str
    status: str = ""
    reason: str | None = None
    frames: int | None = None
    brightness: tuple[float, float] | None = None
    features: tuple[float, float] | None = None
    timed: bool = False  # if so, its features are those matched between frames
    detail: float | None = None  # the share that is kept in lit parts
    slam: dict[str, SlamFigures] = field(default_factory=dict)  # by variant


class Help(NamedTuple):
    """The verdict on one log's enhancement, and its reason."""

    verdict: str  # helped, hurt, no clear change, not needed or unknown
    why: str


def _by_slam(raw: SlamFigures, enhanced: SlamFigures) -> Help | None:
    """Coverage comes first: a run that tracks little has a small error."""
    if abs(gain := enhanced.coverage - raw.coverage) >= _COVERAGE:
        return Help("helped" if gain > 0 else "hurt", f"SLAM coverage {raw.coverage:.0%} → {enhanced.coverage:.0%}")
    if not (raw.ate_rmse_m and enhanced.ate_rmse_m):
        return None
    ratio = enhanced.ate_rmse_m / raw.ate_rmse_m
    verdict = "hurt" if ratio >= _ERROR else "helped" if ratio <= 1 / _ERROR else "no clear change"
    return Help(verdict, f"ATE {100 * raw.ate_rmse_m:.1f} → {100 * enhanced.ate_rmse_m:.1f} cm")


def judge_frames(features: tuple[float, float] | None, detail: float | None, counted: str = "matches") -> Help:
    """By features before and after, and by the detail that is kept in lit parts."""
    ratio = max(_FEW, features[1]) / max(_FEW, features[0]) if features else 1
    counts = f"ORB {counted} {features[0]:.0f} → {features[1]:.0f}" if features else ""
    if ratio <= _FEWER:
        return Help("hurt", counts)
    # Amplified noise adds features to a still, so only matches can make up for lost detail.
    if detail is not None and detail < _WASHED_OUT and not (counted == "matches" and ratio >= _MORE):
        return Help("hurt", f"lit parts keep {detail:.0%} of their detail")
    return Help("helped" if ratio >= _MORE else "no clear change", counts)


def judge(log: LogFigures) -> Help:
    if log.brightness and log.brightness[0] == log.brightness[1]:
        return Help("not needed", "the sampled frames needed no change")
    treated = next((tracked for variant, tracked in log.slam.items() if variant != "raw"), None)
    by_slam = _by_slam(log.slam["raw"], log.slam.get("enhanced", treated)) if "raw" in log.slam and treated else None
    if log.features is None:
        neither = "raw" in log.slam and treated and treated.coverage < 0.5
        return by_slam or (Help("no clear change", "SLAM tracked neither") if neither else Help("unknown", ""))
    by_frames = judge_frames(log.features, log.detail, "matches" if log.timed else "features")
    if by_slam and (by_slam.verdict != "no clear change" or by_frames.verdict != "hurt"):
        return by_slam
    return by_frames
