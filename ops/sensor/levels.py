"""A frame's white and black levels, where its file does not state them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..codecs.picture import Picture
from ..enhance.exposure import MEAN, NOISE, block_means, falling, grey, measure, sample_blocks

_WHITES = (1023, 4095, 16383, 65535)  # of the sensors that are stored in 16 bits
_CLIPS = 0.995  # of white: sensors often stop a few steps short
_LIT_CONTRAST = 0.2  # of white, between a lit frame's darkest parts and its mean
_LIT_NOISE = 0.08  # of its mean, at most
_HIGHEST_BLACK = 0.13, 0.15  # of white. Sensors use up to an eighth
_BLACK_SHARE = 0.38, 0.55  # of the mean: a scene's own shadows lie below the first


class WhiteClue(NamedTuple):
    """What one 16-bit frame says of its sensor's white level."""

    white: int  # the lowest that holds the frame
    telling: bool  # whether the frame clips there or is well lit at it; if not, it may just be dark

    @classmethod
    def of(cls, pixels: np.ndarray) -> Self:
        peak, sample = int(pixels.max()), sample_blocks(pixels, 16)
        # Fewer bits that were shifted or scaled up leave gaps between the values.
        if peak > _WHITES[-2] or np.gcd.reduce(np.diff(np.unique(sample))) > 1:
            return cls(_WHITES[-1], True)
        white = next(level for level in _WHITES if peak <= level)
        if peak >= _CLIPS * white and np.count_nonzero(pixels == peak) > 3:
            return cls(white, True)
        exposure = measure(pixels[::2, ::2])  # of one colour, should this be a mosaic
        contrast = exposure[MEAN] * _WHITES[-1] - np.quantile(sample, 0.01)
        return cls(white, bool(contrast >= _LIT_CONTRAST * white and exposure[NOISE] < _LIT_NOISE * exposure[MEAN]))


StreamClues = Callable[[], Sequence[WhiteClue]]
"""Those of a few frames from all over a frame's stream. They are read only if they are needed."""


def white_level(picture: Picture, others: StreamClues = tuple) -> int:
    """The file's own, or else the one at which the stream clips or is well lit, or else its type's."""
    pixels = picture.pixels
    if picture.white and pixels.max() <= picture.white:
        return picture.white
    if pixels.itemsize == 1:
        return 255
    own = WhiteClue.of(pixels)
    clues = [own] if own.white == _WHITES[-1] else [own, *others()]
    white, telling = max(clues)
    return white if telling else _WHITES[-1]


def stretched(pixels: np.ndarray, white: int, to: int | None = None) -> np.ndarray:
    """Scaled, so that `white` becomes `to`: by default, the highest value of their type."""
    to = to or np.iinfo(pixels.dtype).max
    return pixels if white == to else cv2.addWeighted(pixels, to / white, pixels, 0, 0).reshape(pixels.shape)


def black_level(blocks: np.ndarray) -> float:
    """As a share of white, from a frame's sample blocks: a neutral floor that is too high to be the scene's shadows.

    A floor that may be either is taken off in part, so that no frame's result jumps.
    """
    full, values = np.iinfo(blocks.dtype).max, blocks.astype(np.float32)
    if (lowest := np.partition(blocks.ravel(), blocks.size // 500)[blocks.size // 500]) < 3:
        return 0.0
    colours = np.atleast_3d(block_means(values))
    colours = colours.reshape(-1, colours.shape[2])
    means = block_means(grey(values)).ravel()
    darkest = colours[np.argsort(means)[: max(1, len(means) // 100)]].mean(0)
    noise = np.sqrt(max(0, np.median(block_means(grey(values) ** 2).ravel() - means**2)))
    floor = float(min(darkest.min(), lowest + 4 * noise))
    signal = float(means.mean()) - floor
    if signal <= 0:
        return 0.0
    neutral = falling(float(np.ptp(darkest)) / signal, 0.25, 0.5)
    certainty = (1 - falling(floor / (floor + signal), *_BLACK_SHARE)) * falling(floor / full, *_HIGHEST_BLACK)
    return floor / full * certainty * neutral
