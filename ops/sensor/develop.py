"""From a frame as its sensor gave it to one that a model can take, and back."""

from typing import NamedTuple

import numpy as np

from ..codecs.image_file import writes_white
from ..codecs.picture import Picture
from ..codecs.raw import RawEncoding
from ..enhance.exposure import BLACK, BLOCK, NOISE, STEP, STRUCTURE, block_means, grey, measure, sample_blocks
from ..errors import RecordingError
from ..options import SensorOptions
from .blankness import structure
from .border import Border, find_border
from .levels import StreamClues, black_level, stretched, white_level
from .mosaic import bayer_pattern


def written_white(picture: Picture) -> int:
    """Results fill their type's range, so that no reader need know the sensor, unless their file states a level."""
    return (picture.white if writes_white(picture) else None) or np.iinfo(picture.pixels.dtype).max


class Developed(NamedTuple):
    """A frame that fills its type's range and is no mosaic, with its exposure and what was found on the way."""

    stored: np.ndarray  # as it was decoded, but scaled to the white level
    pixels: np.ndarray
    exposure: np.ndarray
    white: int  # the sensor's
    written_white: int
    pattern: str | None = None
    border: Border | None = None

    def finished(self, result: np.ndarray | None) -> np.ndarray | None:
        """A model's result in the frame's own form. None stands for the frame as it came."""
        if result is None and self.white == self.written_white:
            return None
        if result is None:
            result = self.stored
        else:
            if self.border:
                np.copyto(np.atleast_3d(result), np.atleast_3d(self.pixels), where=self.border.mask(self.pixels))
            result = RawEncoding(self.pattern, "").from_pixels(result, self.stored) if self.pattern else result
        return stretched(result, np.iinfo(result.dtype).max, self.written_white)

    def findings(self) -> dict[str, float]:
        """What to add to a run's counts."""
        counts: dict[str, float] = {f"white.{self.white}": 1} if self.white != np.iinfo(self.stored.dtype).max else {}
        if self.pattern:
            counts[f"mosaic.{self.pattern}"] = 1
        if self.border:
            counts["bordered"] = 1
        if self.exposure[BLACK]:
            counts |= {"black.frames": 1, "black.sum": float(self.exposure[BLACK]) * self.white}
        return counts


def _white(picture: Picture, sensor: SensorOptions, others: StreamClues) -> int:
    if sensor.bit_depth is None or picture.pixels.itemsize == 1:
        return white_level(picture, others)
    if (peak := int(picture.pixels.max())) >= 2**sensor.bit_depth:
        raise RecordingError(f"--bit-depth {sensor.bit_depth}: a frame holds {peak}; give more bits, or leave it out")
    return 2**sensor.bit_depth - 1


def develop(picture: Picture, sensor: SensorOptions, others: StreamClues = tuple) -> Developed:
    white = _white(picture, sensor, others)
    pixels = stored = stretched(picture.pixels, white)
    pattern = None
    if stored.ndim == 2 and sensor.bayer != "off" and min(stored.shape) > 2:
        pattern = bayer_pattern(stored) if sensor.bayer == "auto" else sensor.bayer
        pixels = RawEncoding(pattern, "").to_pixels(stored) if pattern else stored

    blocks, full = sample_blocks(pixels), np.iinfo(pixels.dtype).max
    means = block_means(grey(blocks.astype(np.float32)))
    if border := find_border(means, full):
        cells = blocks.reshape(len(means), BLOCK, -1, BLOCK, *blocks.shape[2:]).swapaxes(1, 2)
        blocks = cells[~border.blocks].reshape(-1, BLOCK, *blocks.shape[2:])
    if sensor.black_level is not None and sensor.black_level > white / 2:
        raise RecordingError(f"--black-level {sensor.black_level:g}: white is {white} here; give the frames' own value")
    black = black_level(blocks) if sensor.black_level is None else sensor.black_level / white
    exposure = measure(pixels, blocks, black)
    view, noise = None if border is None else ~border.blocks, float(exposure[NOISE] / exposure[STEP])
    exposure[STRUCTURE] = structure(means, full, view, noise)
    return Developed(stored, pixels, exposure, white, written_white(picture), pattern, border)
