"""Finding where a frame's neighbours in time lie, by optical flow on small copies."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

_GUIDE_WIDTH = 160
_SMALLEST = 32  # pixels of a guide's side
_BLUR = 1.2  # pixels of the guide
_FLOW_BLUR = 4  # a freer flow would follow the noise
_OUTSIDE = 1e9  # stands for the difference where a neighbour does not show the spot


def guide_factor(pixels: np.ndarray) -> int:
    return max(1, round(max(pixels.shape[:2]) / _GUIDE_WIDTH))


def can_merge(pixels: np.ndarray) -> bool:
    """Whether its guide is large enough to find motion in."""
    return min(pixels.shape[:2]) >= _SMALLEST * guide_factor(pixels)


def _channel_mean(pixels: np.ndarray) -> np.ndarray:
    """In float32. It has less noise than the luminance, which is mostly green."""
    values = pixels.astype(np.float32, copy=False)
    return values if values.ndim == 2 else cv2.transform(values, np.full((1, 3), 1 / 3))


def typical(differences: np.ndarray) -> float:
    """The deviation of noise, from sizes of differences. Motion does not sway it, nor do parts that are clipped."""
    sample = differences[(differences > 0) & (differences < _OUTSIDE / 1000)]
    return 1.48 * float(np.median(sample)) if len(sample) else 0.0


@lru_cache(8)
def grid(height: int, width: int) -> np.ndarray:
    """Each pixel's column and row. Callers share it."""
    positions = np.empty((height, width, 2), np.float32)
    positions[..., 0], positions[..., 1] = np.arange(width), np.arange(height)[:, None]
    return positions


class Guide(NamedTuple):
    """A small, smooth copy of a frame, on which motion is measured."""

    grey: np.ndarray
    noise: np.ndarray  # its deviation, which rises with brightness


class Neighbour:
    """A frame that others may be merged with. What is derived from it is made when first needed, and kept."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._guide: Guide | None = None
        self._smooth: np.ndarray | None = None

    def smooth(self) -> np.ndarray:
        """Its grey values at full size, a little blurred."""
        if self._smooth is None:
            self._smooth = cv2.blur(_channel_mean(self.pixels), (3, 3))
        return self._smooth

    def guide(self) -> Guide:
        if self._guide is None:
            scale = 1 / guide_factor(self.pixels)
            small = cv2.resize(_channel_mean(self.pixels), None, None, scale, scale, cv2.INTER_AREA)
            # Diagonal differences hold little of a scene. A Gaussian divides white noise by 2√π σ.
            grain = np.abs(cv2.filter2D(small, -1, np.array([[1, -1], [-1, 1]], np.float32)))
            grain = np.minimum(grain, 6 * np.percentile(grain[::2, ::2], 75))  # corners are not noise
            noise = cv2.blur(grain, (11, 11)) * ((np.pi / 2) ** 0.5 / 2 / (2 * np.pi**0.5 * _BLUR))
            self._guide = Guide(cv2.GaussianBlur(small, (0, 0), _BLUR), noise)
        return self._guide


class AlignedNeighbour(NamedTuple):
    """A neighbour, and how it lies against a frame. The arrays have the size of the guides."""

    neighbour: Neighbour
    flow: np.ndarray
    difference: np.ndarray  # its size, between the guides
    deviation: float  # of that difference


def align(own: Neighbour, side: Sequence[Neighbour]) -> Iterator[AlignedNeighbour]:
    """The neighbours on one side, nearest first. Each one's motion is the first guess at the next one's."""
    guide = own.guide().grey
    low, high = np.percentile(guide[::2, ::2], [1, 99])

    def stretched(grey: np.ndarray) -> np.ndarray:
        return ((grey - low) * (200 / (high - low + 1e-6)) + 28).clip(0, 255).astype(np.uint8)

    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    matcher.setFinestScale(1)
    matcher.setPatchSize(12)
    matcher.setPatchStride(5)
    matcher.setUseMeanNormalization(False)
    reference, positions, flow = stretched(guide), grid(*guide.shape), np.zeros((*guide.shape, 2), np.float32)
    for steps, other in enumerate(side):
        if other.pixels.shape != own.pixels.shape or other.pixels.dtype != own.pixels.dtype:
            return
        flow = matcher.calc(reference, stretched(other.guide().grey), flow * ((steps + 1) / max(1, steps)))
        flow = cv2.GaussianBlur(flow, (0, 0), _FLOW_BLUR)
        moved = cv2.remap(other.guide().grey, positions + flow, None, cv2.INTER_LINEAR, borderValue=_OUTSIDE)  # pyright: ignore
        difference = np.abs(moved - guide)
        yield AlignedNeighbour(other, flow, difference, typical(difference[::2, ::2]))
