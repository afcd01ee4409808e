import numpy as np
import pytest

from tapetum.ops.slam.common_span import samples
from tapetum.ops.slam.rig import Rig
from tapetum.ops.slam.sequence import Sequence
from tapetum.ops.slam.suite import Limits
from tapetum.ops.slam.track import Track
from tests.ops.slam.test_score import TIMES, TRUTH, noisy


def test_skipping_the_hard_end_of_a_sequence_gains_nothing():
    sequence = Sequence("s", None, "", Rig("rgbd", None, None, None, (1, 1), False), TIMES, TRUTH, [])
    whole = Track(TIMES, noisy(TRUTH).poses + np.where(np.arange(300) >= 290, 1, 0)[:, None] * [1, 0, 0, 0, 0, 0, 0])
    [before], [after, failed] = samples(sequence, [(1, whole)], [(0.97, whole[:290]), (0.1, whole[:30])], Limits())
    assert before.error == pytest.approx(after.error)
    assert (before.error < 0.02, failed.error) == (True, None)
