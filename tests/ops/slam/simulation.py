"""Gates on made-up trials, with the noise measured from ORB-SLAM3 (docs/slam.md)."""

from collections import Counter

import numpy as np

from tapetum.ops.slam.suite import Limits
from tapetum.ops.slam.verdict import LEAST_REPEATS, TrialSample, judge, next_repeats, overall, shortcoming

NOISE = np.geomspace(0.02, 0.2, 10)  # the deviation of each sequence's log error
FAILURES = 0.01  # the share of trials that lose track


def trials(rng, count, noise, factor=1.0):
    errors = 0.05 * factor * np.exp(noise * rng.standard_t(8, count) * 0.75**0.5)  # heavier tails than a normal's
    return [
        TrialSample(1.0, error) if rng.random() > FAILURES else TrialSample(rng.random() * 0.8, error)
        for error in errors
    ]


def case(rng, noise, factor, limits):
    """A baseline with as many repeats as `promote` asks for, then fresh trials as `gate` adds them."""
    baseline = trials(rng, LEAST_REPEATS, noise)
    while problem := shortcoming(baseline):
        baseline = trials(rng, max(len(baseline) + 1, int(problem.split()[-1])), noise)
    fresh = trials(rng, LEAST_REPEATS, noise, factor)
    while (verdict := judge(baseline, fresh, limits, len(NOISE)).verdict) == "inconclusive":
        if len(fresh) == limits.max_repeats:
            break
        fresh += trials(rng, next_repeats(len(fresh), limits) - len(fresh), noise, factor)
    return verdict


def gates(count, factor, seed=0):
    """The share of each verdict when one sequence's error, each in turn, is multiplied by `factor`."""
    rng, limits = np.random.default_rng(seed), Limits()
    verdicts = Counter(
        overall(
            [case(rng, noise, factor if index == gate % len(NOISE) else 1, limits) for index, noise in enumerate(NOISE)]
        )
        for gate in range(count)
    )
    return {verdict: verdicts[verdict] / count for verdict in ("pass", "inconclusive", "regression")}


if __name__ == "__main__":
    for factor in (1, 1.1, 1.25, 1.5):
        print(factor, gates(2000, factor, seed=1))
