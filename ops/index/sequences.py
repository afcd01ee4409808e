"""Scoring a query's candidates by whether its neighbours' candidates lie along the same traversal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Frames of the index passed for each frame of the query. The likeliest come first, and win ties.
_SPEEDS = np.array([1, 0.75, 1.33, 0.5, 2, 0.33, 3, 0.17, 6, 0, -1])
_SPREAD = 2  # frames each side of a spot whose evidence is averaged
_STEADY = 10  # queries each side that choose one speed together


class Shortlist(NamedTuple):
    """One query frame's candidates."""

    number: int  # the query's, in its traversal
    traversals: np.ndarray  # the candidates', as integers
    numbers: np.ndarray
    evidence: np.ndarray


def _support(own: Shortlist, other: Shortlist) -> np.ndarray:
    """(speeds, candidates): the other query's evidence around the spot where each candidate says it should be."""
    expected = own.numbers + _SPEEDS[:, None] * (other.number - own.number)
    nearness = (1 - np.abs(expected[..., None] - other.numbers) / _SPREAD).clip(0, 1) / _SPREAD
    nearness *= own.traversals[:, None] == other.traversals
    floor = other.evidence.min()  # what is not on its list can be no better than this
    return floor + (nearness * (other.evidence - floor)).sum(-1)


def sequence_evidence(shortlists: Sequence[Shortlist], length: int) -> list[np.ndarray]:
    """Each candidate's mean evidence over `length` consecutive queries around its own. None may be empty."""
    means = []
    for position, own in enumerate(shortlists):
        start = max(0, min(position - length // 2, len(shortlists) - length))
        window = shortlists[start : start + length]
        supports = [_support(own, other) for other in window if other is not own]
        means.append((np.tile(own.evidence, (len(_SPEEDS), 1)) + sum(supports)) / len(window))
    best = np.array([mean.max(1) for mean in means])
    speeds = (best[max(0, at - _STEADY) : at + _STEADY + 1].sum(0).argmax() for at in range(len(means)))
    return [mean[speed] for mean, speed in zip(means, speeds, strict=True)]
