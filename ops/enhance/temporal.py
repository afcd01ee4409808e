"""Temporal denoising: a frame averaged with its neighbours in time, each moved onto it by optical flow.

The frame itself is never moved, so geometry stays. A neighbour is left out wherever it differs by more than noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .exposure import MEAN, NOISE

MOST = 7  # neighbours each side
_QUIET, _LOUD = 0.15, 0.42  # noise over mean: none are used below the first, and all above the second
_GUIDE_WIDTH = 160
_SMALLEST = 32  # pixels of a guide's side
_BLUR = 1.2  # pixels of the guide
_FLOW_BLUR = 4  # a freer flow would follow the noise
_SLACK = 0.15  # of the step across an edge
_DEVIATIONS = 3.5  # of the guides' difference, beyond which a spot has changed


def reach(exposure: np.ndarray, *, forced: bool = False) -> int:
    """How many neighbours each side a frame's noise calls for."""
    share = (exposure[NOISE] / (exposure[MEAN] + 1e-6) - _QUIET) / (_LOUD - _QUIET)
    return int(np.clip(np.ceil(MOST * share), 2 if forced else 0, MOST))


def _guide_factor(pixels: np.ndarray) -> int:
    return max(1, round(max(pixels.shape[:2]) / _GUIDE_WIDTH))


class Guide(NamedTuple):
    """A small, smooth copy of a frame, on which motion is measured."""

    grey: np.ndarray
    noise: np.ndarray  # its deviation, which rises with brightness


class Neighbour:
    """A frame that others may be merged with. Its guide is made when first needed."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._guide: Guide | None = None

    def guide(self) -> Guide:
        if self._guide is None:
            factor = _guide_factor(self.pixels)
            small = cv2.resize(self.pixels.astype(np.float32), None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)
            small = small if small.ndim == 2 else cv2.transform(small, np.full((1, 3), 1 / 3))
            # Diagonal differences hold little of a scene. A Gaussian divides white noise by 2√π σ.
            grain = np.abs(cv2.filter2D(small, -1, np.array([[1, -1], [-1, 1]], np.float32)))
            grain = np.minimum(grain, 6 * np.percentile(grain[::2, ::2], 75))  # corners are not noise
            noise = cv2.blur(grain, (11, 11)) * ((np.pi / 2) ** 0.5 / 2 / (2 * np.pi**0.5 * _BLUR))
            self._guide = Guide(cv2.GaussianBlur(small, (0, 0), _BLUR), noise)
        return self._guide


def can_merge(pixels: np.ndarray) -> bool:
    """Whether its guide is large enough to find motion in."""
    return min(pixels.shape[:2]) >= _SMALLEST * _guide_factor(pixels)


def _grid(height: int, width: int) -> np.ndarray:
    grid = np.empty((height, width, 2), np.float32)
    grid[..., 0], grid[..., 1] = np.arange(width), np.arange(height)[:, None]
    return grid


def merge(own: Neighbour, before: Sequence[Neighbour], after: Sequence[Neighbour]) -> tuple[np.ndarray, float]:
    """The mean in 16 bits, and of how many frames on average. Neighbours come nearest first."""
    height, width = own.pixels.shape[:2]
    guide, noise = own.guide()
    rows, columns = guide.shape
    fine, coarse = _grid(height, width), _grid(rows, columns)
    scale = np.array([width / columns, height / rows], np.float32)
    low, high = np.percentile(guide[::2, ::2], [1, 99])

    def stretched(grey: np.ndarray) -> np.ndarray:
        return ((grey - low) * (200 / (high - low + 1e-6)) + 28).clip(0, 255).astype(np.uint8)

    # An edge may be a little out of line, or differently blurred by motion, without anything having changed.
    slope = cv2.morphologyEx(guide, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    tolerance = _DEVIATIONS * 2**0.5 * noise + _SLACK * slope
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    matcher.setFinestScale(1)
    matcher.setPatchSize(12)
    matcher.setPatchStride(5)
    matcher.setUseMeanNormalization(False)
    total, counts, reference = own.pixels.astype(np.float32), np.ones((rows, columns), np.float32), stretched(guide)
    for side in (before, after):
        flow = np.zeros((rows, columns, 2), np.float32)
        for steps, other in enumerate(side):
            if other.pixels.shape != own.pixels.shape or other.pixels.dtype != own.pixels.dtype:
                break
            flow = matcher.calc(reference, stretched(other.guide().grey), flow * ((steps + 1) / max(1, steps)))
            flow = cv2.GaussianBlur(flow, (0, 0), _FLOW_BLUR)
            moved = cv2.remap(other.guide().grey, coarse + flow, None, cv2.INTER_LINEAR, borderValue=1e9)  # pyright: ignore
            changed = np.abs(moved - guide) > tolerance
            usable = cv2.erode((~changed).astype(np.uint8), np.ones((3, 3), np.uint8))
            if usable.mean() < 0.25:  # a cut, a flash, or the flow is lost
                break
            # The nearest pixel, not a blend: the noise stays white, and whole numbers need no rounding.
            positions = cv2.add(fine, cv2.resize(flow * scale, (width, height)))
            warped = cv2.remap(other.pixels, positions, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)  # pyright: ignore
            cv2.accumulate(warped, total, cv2.resize(usable, (width, height), interpolation=cv2.INTER_NEAREST))
            counts += usable

    def spread(values: np.ndarray) -> np.ndarray:
        full = cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST)
        return full if total.ndim == 2 else cv2.merge([full] * 3)

    white, count = np.iinfo(own.pixels.dtype).max, float(counts.mean())
    mean = cv2.multiply(total, spread(np.float32(65535 / white) / counts))
    # Where few frames agreed, nearby pixels make up for them: the model expects one level of noise throughout.
    smooth, kept = cv2.GaussianBlur(mean, (7, 7), 1.3), np.sqrt(np.minimum(counts / count, 1))
    return np.rint(smooth + (mean - smooth) * spread(kept)).astype(np.uint16), count
