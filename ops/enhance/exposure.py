"""A frame's exposure statistics: all that a model may know of the frame as a whole.

They are explicit inputs so that tiles can share them and sequences can average them. Nothing in
them depends on where things are in the picture, so an average over a moving camera stays meaningful.
"""

import cv2
import numpy as np

LUMA = (0.114, 0.587, 0.299)  # Rec. 601 in OpenCV's B, G, R order, which all pixels here use
SIGMA = 1e-3  # eq. 4's small constant
BLOCK = 4
_LEVELS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])

# Positions in the vector. All values are fractions of full scale.
PEAK = 0  # L_wmax of eq. 3
CEILING = 1  # a white point that a lamp cannot move; the means are taken below it
LOG_MEAN = 2  # eq. 4
MEAN = 3
NOISE = 4  # deviation within the flatter blocks
STEP = 5  # one code value
COLOUR = slice(6, 9)
QUANTILES = slice(9, 9 + len(_LEVELS))
FRAMES = QUANTILES.stop  # how many were averaged into the pixels; the rest describes one of them
SIZE = FRAMES + 1

_DARK, _LIT = 0.14, 0.26  # mean luminance: full enhancement below, none above
_DULL, _BRIGHT = 0.45, 0.62  # the peak of a frame without highlights, and with them
_DULL_ALLOWANCE = 0.09


def sample_blocks(pixels: np.ndarray, grid: int) -> np.ndarray:
    """A mosaic of up to grid² evenly spaced blocks. Unlike a thumbnail, it keeps the noise."""

    def picks(length: int) -> np.ndarray:
        count = max(1, min(grid, length // BLOCK))
        starts = np.arange(count) * max(0, length - BLOCK) // max(1, count - 1)
        return np.minimum(starts[:, None] + np.arange(BLOCK), length - 1).ravel()

    return pixels.take(picks(pixels.shape[0]), axis=0).take(picks(pixels.shape[1]), axis=1)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def measure(pixels: np.ndarray) -> np.ndarray:
    """Statistics of a grey (H, W) or colour (H, W, 3) frame of 8 or 16 bits."""
    step = 1 / np.iinfo(pixels.dtype).max
    sample = sample_blocks(pixels, 48).astype(np.float32) * np.float32(step)
    luma = _grey(sample)
    cells = (luma.shape[1] // BLOCK, luma.shape[0] // BLOCK)

    def block_means(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, cells, interpolation=cv2.INTER_AREA).ravel()

    means = block_means(luma)
    variances = np.sort(block_means(luma * luma) - means * means)
    exposure = np.empty(SIZE, np.float32)
    exposure[QUANTILES] = np.sort(means)[(_LEVELS * len(means)).astype(int)]
    ceiling = max(1.5 * float(exposure[QUANTILES][-1]), step)
    luma = np.minimum(luma, ceiling)
    exposure[PEAK] = _grey(pixels).max() * step
    exposure[CEILING] = ceiling
    exposure[LOG_MEAN] = np.exp(np.log(luma + SIGMA).mean())
    exposure[MEAN] = luma.mean()
    exposure[NOISE] = np.sqrt(max(0, variances[len(variances) * 3 // 10]))
    exposure[STEP], exposure[FRAMES] = step, 1
    exposure[COLOUR] = np.array(cv2.mean(np.minimum(sample, ceiling)))[: 3 if sample.ndim == 3 else 1]
    return exposure


def _falling(value: float, low: float, high: float) -> float:
    share = min(1.0, max(0.0, (high - value) / (high - low)))
    return share * share * (3 - 2 * share)


def strength(exposure: np.ndarray, *, by_peak: bool = False) -> float:
    """How much of the enhancement a frame gets: 1 when dark, 0 when well lit or wholly black.

    `by_peak` lets a frame without highlights be a little brighter and still count as underexposed.
    """
    if exposure[PEAK] == 0:
        return 0.0
    allowance = _DULL_ALLOWANCE * _falling(float(exposure[PEAK]), _DULL, _BRIGHT) if by_peak else 0
    return _falling(float(exposure[MEAN]) - allowance, _DARK, _LIT)
