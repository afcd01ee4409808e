"""Errors measured on the part of a sequence that every trial tracked, so that no trial gains by skipping the rest."""

from collections.abc import Sequence as Many

import numpy as np

from .score import align, rmse
from .sequence import Sequence
from .suite import Limits
from .track import Track, spans, within
from .verdict import TrialSample, coverage_floor

Tracked = tuple[float, Track]  # a trial's coverage and largest map


def samples(
    sequence: Sequence, baseline: Many[Tracked], fresh: Many[Tracked], limits: Limits
) -> tuple[list[TrialSample], list[TrialSample]]:
    floor = coverage_floor([coverage for coverage, _ in baseline], limits)
    stretches = [spans(track.times) for coverage, track in (*baseline, *fresh) if coverage >= floor]

    def sample(coverage: float, track: Track) -> TrialSample:
        if sequence.truth is None or coverage < floor:
            return TrialSample(coverage, None)
        common = np.all([within(track.times, stretch) for stretch in stretches], axis=0)
        errors = align(sequence.truth, track[common], sequence.alignment).errors
        return TrialSample(coverage, None if errors is None else rmse(errors))

    return [sample(*run) for run in baseline], [sample(*run) for run in fresh]
