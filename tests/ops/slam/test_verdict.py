import pytest

from tapetum.ops.slam.suite import Limits
from tapetum.ops.slam.verdict import TrialSample, judge, shortcoming
from tests.ops.slam.simulation import gates

GOOD = [TrialSample(1, error) for error in (0.060, 0.061, 0.062, 0.061, 0.063)]


def test_unchanged_code_passes():
    shares = gates(400, 1)
    assert shares["regression"] <= 0.02
    assert shares["pass"] >= 0.9


def test_half_again_the_error_on_one_sequence_is_caught():
    assert gates(400, 1.5)["regression"] >= 0.9


@pytest.mark.parametrize(
    ("fresh", "verdict"),
    [
        (GOOD, "pass"),
        ([TrialSample(1, error * 0.5) for _, error in GOOD], "pass"),
        ([TrialSample(1, error * 1.1) for _, error in GOOD], "pass"),
        ([TrialSample(1, error * 1.3) for _, error in GOOD], "regression"),
        ([TrialSample(0.1, 0.001)] * 5, "regression"),
        ([*GOOD[:4], TrialSample(0, None)], "inconclusive"),
        ([*GOOD * 3, *GOOD[:4], TrialSample(0, None)], "pass"),
        ([*GOOD * 3, *[TrialSample(0, None)] * 5], "inconclusive"),
        ([TrialSample(1, None)] * 5, "inconclusive"),
    ],
)
def test_failures_come_before_error(fresh, verdict):
    assert judge(GOOD, fresh, Limits(), 1).verdict == verdict


def test_a_baseline_must_have_tracked_and_know_its_noise():
    assert shortcoming(GOOD) is None
    assert "--repeats 5" in shortcoming(GOOD[:3])
    assert "never tracked" in shortcoming([TrialSample(0.08, 0.01)] * 9)
    assert int(shortcoming([TrialSample(1, error) for error in (0.02, 0.03, 0.04, 0.025, 0.035)]).split()[-1]) > 10
