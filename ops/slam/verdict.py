"""Whether fresh trials are worse than a baseline's: failures and coverage first, then error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from .suite import Limits

Verdict = Literal["pass", "regression", "inconclusive"]

LEAST_REPEATS = 5
_FALSE_ALARMS = 0.01  # for each of the two tests, shared among a suite's cases
_MISSES = 0.02  # of passing an error that has grown by three tolerances
_LEAST_NOISE = 0.01  # in log error: an engine that repeats itself exactly still has rounding
_BASELINE_PRECISION = 0.07  # the standard error that a baseline's mean log error must reach
_EXTRA_FAILURES = 0.15


class TrialSample(NamedTuple):
    """One trial. One that crashed has no coverage."""

    coverage: float
    error: float | None


@dataclass(frozen=True)
class Judgement:
    """A verdict, its reason, and the change in error."""

    verdict: Verdict
    reason: str
    change: float | None = None  # in the error, as a share


def coverage_floor(baseline: Sequence[float], limits: Limits) -> float:
    """A trial that covers less has failed."""
    return float(np.median(baseline)) - limits.coverage_tolerance - 1e-9


def _log_errors(samples: Sequence[TrialSample], floor: float) -> np.ndarray:
    return np.log([max(error, 1e-6) for coverage, error in samples if coverage >= floor and error is not None])


def shortcoming(baseline: Sequence[TrialSample]) -> str | None:
    """Why these trials cannot be a baseline."""
    coverages = [sample.coverage for sample in baseline]
    if np.median(coverages) < 0.5:
        return f"never tracked: its median coverage is {np.median(coverages):.0%}"
    floor = coverage_floor(coverages, Limits.model_validate({}))
    good, errors = sum(coverage >= floor for coverage in coverages), _log_errors(baseline, floor)
    needed = LEAST_REPEATS
    if len(errors) >= LEAST_REPEATS:
        needed = max(needed, math.ceil((errors.std(ddof=1) / _BASELINE_PRECISION) ** 2))
    if good < needed:
        repeats = math.ceil(needed * len(baseline) / good)
        return f"has {good} good trials, too few to know its noise; run it with --repeats {repeats}"
    return None


def _fisher(failed: int, count: int, failed_before: int, count_before: int) -> float:
    """The chance of at least this many failures falling to the new trials, if nothing changed."""
    failures = failed + failed_before
    ways = (math.comb(count, own) * math.comb(count_before, failures - own) for own in range(failed, failures + 1))
    return sum(ways) / math.comb(count + count_before, failures)


def judge(
    baseline: Sequence[TrialSample],
    fresh: Sequence[TrialSample],
    limits: Limits,
    cases: int,
    *,
    measurable: bool = True,
) -> Judgement:
    """An inconclusive judgement asks for more repeats, unless there are `max_repeats` already."""
    last, alarm = len(fresh) >= limits.max_repeats, _FALSE_ALARMS / cases
    floor = coverage_floor([sample.coverage for sample in baseline], limits)
    failed, failed_before = (sum(sample.coverage < floor for sample in side) for side in (fresh, baseline))
    failures = f"{failed} of {len(fresh)} trials failed or covered under {floor:.0%}"
    failures += f", against {failed_before} of {len(baseline)}"
    if _fisher(failed, len(fresh), failed_before, len(baseline)) < alarm:
        return Judgement("regression", failures)
    allowed = failed_before / len(baseline) + (_EXTRA_FAILURES if len(fresh) >= 2 * LEAST_REPEATS else 0)
    failing = failed / len(fresh) > allowed + 1e-9 or failed == len(fresh)

    before, after = _log_errors(baseline, floor), _log_errors(fresh, floor)
    if not (measurable or failing):
        return Judgement("pass", "coverage holds; there is no error to compare")
    if len(before) < 2 or len(after) < 2:
        return Judgement("inconclusive", failures if failing else "too few trials have an error on the common span")

    # Student's t on log errors, with the noise pooled: five trials alone say little of it.
    freedom = len(before) + len(after) - 2
    noise = max(_LEAST_NOISE, math.sqrt((len(before) * before.var() + len(after) * after.var()) / freedom))
    shift, doubt = float(after.mean() - before.mean()), noise * math.sqrt(1 / len(before) + 1 / len(after))
    change, tolerated = math.expm1(shift), shift <= math.log1p(limits.tolerance)
    old, new = (100 * math.exp(errors.mean()) for errors in (before, after))
    words = f"the error went from {old:.2f} to {new:.2f} cm ({change:+.0%})"
    if not tolerated and special.stdtr(freedom, -shift / doubt) < alarm:
        return Judgement("regression", words, change)
    if failing:
        return Judgement("inconclusive", failures, change)
    harmless = shift + doubt * special.stdtrit(freedom, 1 - _MISSES) < math.log1p(3 * limits.tolerance)
    if harmless and (tolerated or last):
        return Judgement("pass", words, change)
    return Judgement("inconclusive", f"{words}, which the noise could explain or hide", change)


def overall(verdicts: Sequence[Verdict]) -> Verdict:
    return "regression" if "regression" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"


def next_repeats(done: int, limits: Limits) -> int:
    """Doubling keeps the number of looks, and so of chances for a false alarm, small."""
    return min(2 * done, limits.max_repeats)
