"""A frame's exposure statistics: all that a model may know of the frame as a whole.

They are explicit inputs so that tiles can share them and sequences can average them. Nothing in
them depends on where things are in the picture, so an average over a moving camera stays meaningful.
"""

import cv2
import numpy as np

LUMA = (0.114, 0.587, 0.299)  # Rec. 601 in OpenCV's B, G, R order, which all pixels here use
SIGMA = 1e-3  # eq. 4's small constant
BLOCK, GRID = 4, 48  # a frame is measured on GRID × GRID blocks of BLOCK × BLOCK pixels
PATCH, PATCH_GRID = 16, 12  # and its noise on these larger patches
LEVELS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])

# Positions in the vector. All values are fractions of full scale.
PEAK = 0  # L_wmax of eq. 3
CEILING = 1  # a white point that a lamp cannot move; the means are taken below it
LOG_MEAN = 2  # eq. 4
MEAN = 3
NOISE = 4  # deviation within the flatter blocks
STEP = 5  # one code value
COLOUR = slice(6, 9)
QUANTILES = slice(9, 9 + len(LEVELS))
FRAMES = QUANTILES.stop  # how many were averaged into the pixels; the rest describes one of them
GRAIN = slice(FRAMES + 1, FRAMES + 4)  # the noise at scales of 1, 2 and 4 pixels: equal if white, rising if smeared
CRUSHED = GRAIN.stop  # the share of values that are 0
BLACK = CRUSHED + 1  # the sensor's black level, which has been taken off all the rest
STRUCTURE = BLACK + 1  # under BLANK if the frame holds only noise; 1 unless that has been looked into
SIZE = STRUCTURE + 1
IN_LEVELS = [*range(FRAMES), *range(GRAIN.start, GRAIN.stop)]  # those that a gain multiplies
MEDIAN, HIGH = QUANTILES.start + 6, QUANTILES.stop - 1

DARK, LIT = 0.14, 0.26  # mean luminance: full enhancement below, none above
_DULL, _BRIGHT = 0.45, 0.62  # the peak of a frame without highlights, and with them
DULL_ALLOWANCE = 0.09
BLANK = 0.07


def sample_blocks(pixels: np.ndarray, grid: int = GRID, side: int = BLOCK, alignment: int = 1) -> np.ndarray:
    """A mosaic of up to grid² evenly spaced blocks. Unlike a thumbnail, it keeps the noise."""

    def picks(length: int) -> np.ndarray:
        count = max(1, min(grid, length // side))
        starts = np.arange(count) * max(0, length - side) // max(1, count - 1) // alignment * alignment
        return np.minimum(starts[:, None] + np.arange(side), length - 1).ravel()

    return pixels.take(picks(pixels.shape[0]), axis=0).take(picks(pixels.shape[1]), axis=1)


def grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def block_means(values: np.ndarray, side: int = BLOCK) -> np.ndarray:
    return cv2.resize(values, (values.shape[1] // side, values.shape[0] // side), interpolation=cv2.INTER_AREA)


def _grain(patches: np.ndarray) -> np.ndarray:
    """Diagonal differences hold little of a scene. Patches that are clipped or flattened hold no noise either."""
    grain = np.zeros(3, np.float32)
    for level in range(3):
        diagonal = (patches[::2, ::2] + patches[1::2, 1::2]) - (patches[::2, 1::2] + patches[1::2, ::2])
        energies = block_means(diagonal * diagonal, PATCH >> (level + 1)).ravel()
        if len(energies := np.sort(energies[energies > 1e-12])):
            grain[level] = np.sqrt(energies[len(energies) * 3 // 10]) * 2 ** (level - 1)
        patches = block_means(patches, 2)
    return grain


def measure(pixels: np.ndarray, blocks: np.ndarray | None = None, black: float = 0) -> np.ndarray:
    """Statistics of a grey (H, W) or colour (H, W, 3) frame of 8 or 16 bits.

    `blocks` are the ones to measure, if not all of `sample_blocks`. `black` is a share of full scale.
    """
    step = np.float32(1 / np.iinfo(pixels.dtype).max / (1 - black))
    offset = np.float32(black / (1 - black))
    sample = np.maximum((sample_blocks(pixels) if blocks is None else blocks).astype(np.float32) * step - offset, 0)
    luma = grey(sample)
    means = block_means(luma).ravel()
    variances = np.sort(block_means(luma * luma).ravel() - means * means)
    exposure = np.empty(SIZE, np.float32)
    exposure[QUANTILES] = np.sort(means)[(LEVELS * len(means)).astype(int)]
    ceiling = max(1.5 * float(exposure[HIGH]), float(step))
    luma = np.minimum(luma, ceiling)
    exposure[PEAK] = max(0, grey(pixels).max() * step - offset)
    exposure[CEILING] = ceiling
    exposure[LOG_MEAN] = np.exp(np.log(luma + SIGMA).mean())
    exposure[MEAN] = luma.mean()
    exposure[NOISE] = np.sqrt(max(0, variances[len(variances) * 3 // 10]))
    exposure[STEP], exposure[FRAMES], exposure[BLACK], exposure[STRUCTURE] = step, 1, black, 1
    exposure[COLOUR] = np.array(cv2.mean(np.minimum(sample, ceiling)))[: 3 if sample.ndim == 3 else 1]
    exposure[GRAIN] = _grain(grey(sample_blocks(pixels, PATCH_GRID, PATCH).astype(np.float32) * step))
    exposure[CRUSHED] = np.count_nonzero(sample < 0.5 * step) / sample.size
    return exposure


def falling(value: float, low: float, high: float) -> float:
    """1 up to `low`, 0 from `high`, and smooth between."""
    share = min(1.0, max(0.0, (high - value) / (high - low)))
    return share * share * (3 - 2 * share)


def is_blank(exposure: np.ndarray) -> bool:
    return bool(exposure[PEAK] == 0 or exposure[STRUCTURE] < BLANK)


def strength(exposure: np.ndarray, *, by_peak: bool = False) -> float:
    """How much of the enhancement a frame gets: 1 when dark, 0 when well lit or blank.

    `by_peak` lets a frame without highlights be a little brighter and still count as underexposed.
    """
    if is_blank(exposure):
        return 0.0
    allowance = DULL_ALLOWANCE * falling(float(exposure[PEAK]), _DULL, _BRIGHT) if by_peak else 0
    return falling(float(exposure[MEAN]) - allowance, DARK, LIT)
