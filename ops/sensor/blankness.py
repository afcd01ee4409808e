"""Whether a frame, or a part of it, holds a picture or only noise."""

import numpy as np

from ..enhance.exposure import BLANK, BLOCK

_FEWEST, _PLENTY = 96, 1000  # pairs of blocks; in few, chance hides a faint scene
_FAINTEST = 0.12  # code values: nothing can be made of a scene whose deviation is less
_PLAIN = 3 / 255  # a deviation between blocks above this is no sensor's noise


def structure(means: np.ndarray, full: int, within: np.ndarray | None = None, noise: float = np.inf) -> float:
    """From the grid of a frame's block means: 1 for a plain picture, and under BLANK for noise alone.

    In a scene, blocks near each other are alike, and in noise they are not. Of the two directions, the one with the
    less likeness counts, because a sensor's noise comes in rows or columns too. In a small frame that is
    weak evidence, so there the `noise` within the blocks must also explain how they differ.
    """
    chosen = np.ones(means.shape, bool) if within is None else within
    if not chosen.any() or (variance := float(means[chosen].var())) > (_PLAIN * full) ** 2:
        return 1.0
    centred, covariances, pairs = means - means[chosen].mean(), [], means.size
    for values, mask in ((centred, chosen), (centred.T, chosen.T)):
        both = mask[2:] & mask[:-2]  # adjacent blocks of a small frame would share smeared noise
        if (pairs := min(pairs, int(both.sum()))) < _FEWEST:
            return 1.0
        covariances.append(float((values[2:] * values[:-2])[both].mean()))
    if pairs < _PLENTY and variance > 1.75 * (noise / BLOCK) ** 2:  # white noise alone gives 1.4
        return 1.0
    likeness = min(covariances) / (variance + 1e-9)
    by_chance = 3.5 / pairs**0.5
    return float(
        np.clip(min(likeness * BLANK / max(BLANK, by_chance), min(covariances) * BLANK / _FAINTEST**2), BLANK / 4, 1)
    )
