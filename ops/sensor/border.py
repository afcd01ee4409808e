"""Fixed black areas: the surround of a fisheye's circle, letterbox bars, a masked part of the robot."""

from typing import NamedTuple

import cv2
import numpy as np

from ..enhance.exposure import BLANK, grey
from .blankness import structure

_SMALLEST = 0.02  # of the frame
_NEAR_BLACK = 0.05  # of the way from the darkest blocks to the bright ones
_RIM = 0.5  # of the scene's median, which the blocks beside a border reach
_SQUARE = np.ones((3, 3), np.uint8)


class Border(NamedTuple):
    """The blocks of a frame's grid that see nothing, and the highest grey value that they have."""

    blocks: np.ndarray
    level: float

    def mask(self, pixels: np.ndarray) -> np.ndarray:
        """Its pixels, as (H, W, 1)."""
        near = cv2.dilate(self.blocks.view(np.uint8), _SQUARE, iterations=2)
        near = cv2.resize(near, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        inside = cv2.boxFilter(grey(pixels), cv2.CV_32F, (5, 5)) <= self.level
        return cv2.bitwise_and(cv2.dilate(inside.view(np.uint8), _SQUARE, iterations=2), near).view(bool)[..., None]


def _large_areas(dark: np.ndarray) -> np.ndarray:
    _, labels, figures, _ = cv2.connectedComponentsWithStats(dark.view(np.uint8), connectivity=4)
    return dark & (figures[:, cv2.CC_STAT_AREA] >= max(24, _SMALLEST * dark.size)).take(np.asarray(labels, np.int32))


def _surrounds_a_disc(area: np.ndarray) -> bool:
    """Whether it holds every corner and leaves one large convex view. Stray light may give such a border a pattern."""
    if not area[:: len(area) - 1, :: area.shape[1] - 1].all():
        return False
    view = cv2.findNonZero((~area).view(np.uint8))
    return len(view) >= max(0.3 * area.size, 0.92 * cv2.contourArea(cv2.convexHull(view)))


def find_border(means: np.ndarray, full: int) -> Border | None:
    """From the grid of a frame's block means: a large, featureless area at the lowest level, with a sharp rim.

    The dark of a night scene has a rim that fades, or something in it.
    """
    if min(means.shape) < 12:
        return None
    floor, high = np.quantile(means, [0.015, 0.95]).tolist()
    for level in (floor + 0.02, floor + _NEAR_BLACK * (high - floor)):  # a mask's black, then a lens barrel's
        area = _large_areas(means <= level)
        if floor > 0.15 * full or not 0 < area.sum() < 0.9 * area.size:
            continue
        rim = cv2.dilate(area.view(np.uint8), _SQUARE).view(bool) & ~area
        low, middle = np.quantile(means[rim], [0.15, 0.5]) - floor
        if middle < max(1.5, _RIM * (np.median(means[~area]) - floor)):
            continue
        inner = cv2.erode(area.view(np.uint8), _SQUARE).view(bool)
        flat = np.ptp(means[inner if inner.any() else area]) < 0.1 or structure(means, full, inner) < BLANK
        if (flat and low >= max(1.5, 3 * (level - floor))) or _surrounds_a_disc(area):
            return Border(area, level)
    return None
