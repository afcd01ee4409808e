"""Whether enhancement helped a log."""

from dataclasses import dataclass, field
from typing import NamedTuple

_COVERAGE, _ERROR, _FEATURES = 0.1, 1.25, 1.25  # the least changes that count: in share, and as ratios
_FEW = 15  # features, below which their ratio is chance


class Tracked(NamedTuple):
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
    timed: bool = False  # if so, its features are those matched between consecutive frames
    slam: dict[str, Tracked] = field(default_factory=dict)  # by variant


class Help(NamedTuple):
    verdict: str  # helped, hurt, no clear change, not needed or unknown
    why: str


def _by_slam(raw: Tracked, enhanced: Tracked) -> Help | None:
    """Coverage comes first: a run that tracks little has a small error."""
    if abs(gain := enhanced.coverage - raw.coverage) >= _COVERAGE:
        return Help("helped" if gain > 0 else "hurt", f"SLAM coverage {raw.coverage:.0%} → {enhanced.coverage:.0%}")
    if not (raw.ate_rmse_m and enhanced.ate_rmse_m):
        return Help("no clear change", "SLAM tracked neither") if enhanced.coverage < 0.5 else None
    ratio = enhanced.ate_rmse_m / raw.ate_rmse_m
    verdict = "hurt" if ratio >= _ERROR else "helped" if ratio <= 1 / _ERROR else "no clear change"
    return Help(verdict, f"ATE {100 * raw.ate_rmse_m:.1f} → {100 * enhanced.ate_rmse_m:.1f} cm")


def judge(log: LogFigures) -> Help:
    if log.brightness and log.brightness[0] == log.brightness[1]:
        return Help("not needed", "the sampled frames needed no change")
    treated = next((tracked for variant, tracked in log.slam.items() if variant != "raw"), None)
    if "raw" in log.slam and treated and (found := _by_slam(log.slam["raw"], log.slam.get("enhanced", treated))):
        return found
    if log.features is None:
        return Help("unknown", "")
    before, after = (max(_FEW, count) for count in log.features)
    verdict = "helped" if after >= _FEATURES * before else "hurt" if before >= _FEATURES * after else "no clear change"
    return Help(verdict, f"ORB {'matches' if log.timed else 'features'} {log.features[0]:.0f} → {log.features[1]:.0f}")
