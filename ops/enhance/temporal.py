"""Temporal denoising: a frame averaged with its neighbours in time, each moved onto it by optical flow.

The frame itself is never moved, so geometry stays. A neighbour is left out wherever it differs by more than noise.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from .alignment import AlignedNeighbour, Neighbour, align, grid, guide_factor, typical

MOST = 7  # neighbours each side
# Noise between aligned guides, over the frame's mean: no neighbour is used below the first, and all above the second.
_QUIET, _LOUD = 0.013, 0.027
_GUIDE_DEVIATIONS, _PIXEL_DEVIATIONS = 3.5, 6  # of the difference, beyond which a spot has changed
_SLACK = 0.15  # of the step across an edge
_LOST = 3  # times the nearest neighbours' deviation
_ODD = 1.15  # times the next neighbour's mismatch
_SQUARE = np.ones((3, 3), np.uint8)


class _Warped(NamedTuple):
    """A neighbour on the frame's own pixels."""

    pixels: np.ndarray
    difference: np.ndarray  # its size, between the two frames' smoothed grey values
    alike: np.ndarray  # where the guides agree, at their size


def _reach(own: Neighbour, deviation: float, level: float) -> int:
    """How many neighbours each side the noise calls for.

    It is measured between guides: noise that a camera or a codec has smeared shows there at full strength,
    and it is the kind that cannot be removed from one frame alone.
    """
    noise = deviation / max(level, 1) * min(1.5, guide_factor(own.pixels) / 4)
    return int(np.clip(np.ceil(MOST * (noise - _QUIET) / (_LOUD - _QUIET)), 0, MOST))


def _is_noise(own: Neighbour, deviation: float) -> bool:
    """If not, the neighbours show something else: they differ by as much as the scene's own texture."""
    guide, noise = own.guide()
    if deviation <= 1.5 * 2**0.5 * np.median(noise):
        return True
    return deviation < 0.8 * typical(np.abs(guide - cv2.GaussianBlur(guide, (0, 0), 6)))


def _warped(own: Neighbour, side: Iterable[AlignedNeighbour], deviation: float) -> Iterator[_Warped]:
    (guide, noise), (height, width) = own.guide(), own.pixels.shape[:2]
    scale = np.array([width / guide.shape[1], height / guide.shape[0]], np.float32)
    # An edge may be a little out of line, or differently blurred by motion, without anything having changed.
    slope = cv2.morphologyEx(guide, cv2.MORPH_GRADIENT, _SQUARE)
    tolerance = _GUIDE_DEVIATIONS * np.maximum(2**0.5 * noise, deviation) + _SLACK * slope
    for other in side:
        alike = cv2.erode((other.difference <= tolerance).view(np.uint8), _SQUARE)
        if alike.mean() < 0.25 or other.deviation > _LOST * deviation:  # a cut, a flash, or the flow is lost
            return
        # The nearest pixel, not a blend: the noise stays white, and whole numbers need no rounding.
        moved = cv2.add(grid(height, width), cv2.resize(other.flow * scale, (width, height)))
        places = cv2.convertMaps(moved, None, cv2.CV_16SC2, nninterpolation=True)[0]  # pyright: ignore
        pixels, smooth = (
            cv2.remap(values, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)  # pyright: ignore
            for values in (other.neighbour.pixels, other.neighbour.smooth())
        )
        yield _Warped(pixels, cv2.absdiff(smooth, own.smooth()), alike)


def _in_step(side: list[_Warped], noise: float) -> list[_Warped]:
    """Without those that differ more than the next one out: they are lit otherwise, as by a projector that alternates.

    The farthest has none to be held against, so it goes if any other does.
    """
    # The fourth power brings out a few dots among much noise.
    clipped = (np.minimum(one.difference[::2, ::2], _PIXEL_DEVIATIONS * noise) for one in side)
    mismatches = [cv2.norm(values * values, cv2.NORM_L2SQR) for values in clipped]
    odd = [nearer > _ODD * farther for nearer, farther in pairwise(mismatches)]
    return [one for one, is_odd in zip(side, [*odd, any(odd)], strict=False) if not is_odd]


def _averaged(own: Neighbour, others: Sequence[_Warped], noise: float) -> tuple[np.ndarray, float]:
    total, counts = own.pixels.astype(np.float32), np.ones(own.pixels.shape[:2], np.uint8)
    for other in others:
        same = cv2.erode((other.difference <= _PIXEL_DEVIATIONS * noise).view(np.uint8), _SQUARE)
        same = cv2.bitwise_and(same, cv2.resize(other.alike, same.shape[::-1], interpolation=cv2.INTER_NEAREST))
        cv2.accumulate(other.pixels, total, same)
        counts += same

    def by_count(values: np.ndarray) -> np.ndarray:
        plane = cv2.LUT(counts, values.astype(np.float32))
        return plane if total.ndim == 2 else cv2.merge([plane] * 3)

    to_16_bits, count, numbers = 65535 / np.iinfo(own.pixels.dtype).max, cv2.mean(counts)[0], np.arange(256).clip(1)
    mean = cv2.multiply(total, by_count(to_16_bits / numbers))
    # Where few frames agreed, nearby pixels make up for them: the model expects one level of noise throughout.
    # No pixel is moved by more than noise explains, so that what is lit and moving stays sharp.
    limit = 4 * noise * to_16_bits
    smoothing = cv2.subtract(cv2.GaussianBlur(mean, (7, 7), 1.3), mean).clip(-limit, limit)
    cv2.accumulateProduct(smoothing, by_count(1 - np.sqrt(np.minimum(numbers / count, 1))), mean)
    return cv2.add(mean, np.zeros_like(mean), dtype=cv2.CV_16U), count


def merge(
    own: Neighbour, before: Sequence[Neighbour], after: Sequence[Neighbour], *, level: float, forced: bool = False
) -> tuple[np.ndarray, float]:
    """The mean in 16 bits, and of how many frames on average; or the frame itself and 1, if it has little noise.

    Neighbours come nearest first. `level` is the frame's mean above black, in code values.
    """
    streams = [align(own, side) for side in (before, after)]
    nearest = [list(islice(stream, 2)) for stream in streams]
    # Two are taken, because a codec copies noise to the next frame. The calmer side counts: the other may hold a cut.
    deviation = min((float(np.mean([one.deviation for one in side])) for side in nearest if side), default=0)
    count = max(_reach(own, deviation, level), 2 if forced else 0)
    if not (count and _is_noise(own, deviation)):
        return own.pixels, 1
    # At either end of a sequence, the other side makes up the number.
    counts = [max(2, count, 2 * count - len(other)) for other in (after, before)]
    sides = [
        list(_warped(own, islice(chain(first, rest), most), deviation))
        for first, rest, most in zip(nearest, streams, counts, strict=True)
    ]
    if not any(sides):
        return own.pixels, 1
    noise = min(float(np.mean([typical(one.difference[::5, ::5]) for one in side[:2]])) for side in sides if side)
    noise = max(noise, 0.25)  # rounding leaves this much
    return _averaged(own, [one for side in sides for one in _in_step(side, noise)], noise)
