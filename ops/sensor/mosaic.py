"""Telling a Bayer mosaic that was saved as a grey image from one that is grey."""

from functools import cache

import numpy as np

from ..enhance.exposure import sample_blocks

_GRID, _SIDES = 8, (16, 64)  # patches along the shorter side, and the least and most pixels of a patch's side
_FEWEST = 12  # patches
_FAINTEST = 0.008  # of the mean: what demosaicing or resizing leaves in a grey image is fainter


@cache
def _waves(side: int) -> np.ndarray:
    """Windowed: the mean, the finest pattern that a grid can hold, and one that is a little coarser."""
    positions = np.arange(side)
    window = np.sin(np.pi * (positions + 0.5) / side) ** 2
    return (window * np.cos(np.pi * np.outer([0, 1, 1 - 6 / side], positions))).astype(np.float32)


def _typical(values: np.ndarray) -> float:
    return float(np.sort(np.abs(values))[len(values) * 3 // 4])


def bayer_pattern(pixels: np.ndarray) -> str | None:
    """Of a grey frame: "rggb" or "gbrg", by the diagonal that is green. Red cannot be told from blue.

    Colour makes a mosaic's pixels alternate. Green against the others does so along both axes at once, and red
    against blue equally along each. A scene has no more of those frequencies than of the ones beside them, and the
    stripes of a sensor's columns or of interlacing run along one axis only.
    """
    side = int(np.clip(min(pixels.shape) // _GRID // 2 * 2, *_SIDES))
    if (len(pixels) // side) * (pixels.shape[1] // side) < _FEWEST:
        return None
    sample, waves = sample_blocks(pixels, 10, side, alignment=2).astype(np.float32), _waves(side)
    rows = waves @ sample.reshape(-1, side, sample.shape[1])  # (down, 3, width)
    spectrum = (rows.reshape(len(rows), 3, -1, side) @ waves.T).swapaxes(1, 2).reshape(-1, 3, 3)
    red_blue, green = spectrum[:, 1, 0] * spectrum[:, 0, 1], spectrum[:, 1, 1]
    # A wave that does not fall on the grid catches half as much of the noise's energy along each axis.
    noise = max(2 * _typical(spectrum[:, 2, 2]), _FAINTEST * float(spectrum[:, 0, 0].mean()))
    if _typical(red_blue) > 1.5 * noise**2 and abs(red_blue.sum()) > 0.7 * np.abs(red_blue).sum():
        return "rggb" if red_blue.sum() > 0 else "gbrg"
    if _typical(green) > 2 * noise and abs(green.sum()) > 0.7 * np.abs(green).sum():
        return "rggb" if green.sum() < 0 else "gbrg"  # a sensor sees more green than red or blue
    return None
