import numpy as np
import pytest

from tapetum.ops.metrics.retrieval import retrieval


def test_recall_and_precision_by_hand():
    correct = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 0], [0, 0, 0]], bool)
    scores, answerable = np.array([0.9, 0.8, 0.8, 0.1, np.nan]), np.array([1, 1, 1, 0, 1], bool)
    measured = retrieval(correct, scores, answerable)
    assert measured.recall == {1: 0.5, 2: 0.75, 3: 0.75}
    curve = [(point["precision"], point["recall"]) for point in measured.precision_recall]
    assert curve == [(1, 0.25), (2 / 3, 0.5), (0.5, 0.5)]
    assert measured.recall_at_full_precision == 0.25
    assert measured.average_precision == pytest.approx(0.25 + 0.25 * 2 / 3)
