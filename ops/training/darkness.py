"""Training examples made by darkening well-lit photographs, so that no real pairs are needed."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..enhance.darken import GAMMA, expose
from ..enhance.exposure import BLOCK, measure, sample_blocks

SIDE = 80  # of a crop, and of the mosaic that stands for the whole frame
_MID_GREY = 0.5


class Example(NamedTuple):
    """Arrays of (SIDE, SIDE, 3) in 0–1, and the exposure of the frame that they were cut from."""

    lit: np.ndarray
    dim: np.ndarray  # darkened, free of noise
    dark: np.ndarray  # as a camera records it
    exposure: np.ndarray


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _view(photograph: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A crop above a mosaic of most of the photograph, and each pixel's position (0–1) in it."""
    height, width = photograph.shape[:2]
    rows, columns = (max(SIDE, int(side * rng.uniform(0.65, 1))) for side in (height, width))
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    frame = photograph[top : top + rows, left : left + columns]
    top, left = rng.integers(rows - SIDE + 1), rng.integers(columns - SIDE + 1)
    crop = frame[top : top + SIDE, left : left + SIDE]
    grid = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    within = np.stack([(grid[0] + top) / rows, (grid[1] + left) / columns])
    if rng.random() < 0.5:
        crop, within = crop[:, ::-1], within[:, :, ::-1]
    if rng.random() < 0.5:
        crop, within = crop.transpose(1, 0, 2), within.transpose(0, 2, 1)
    pixels = np.concatenate([crop, sample_blocks(frame, SIDE // BLOCK)]).astype(np.float32) / 255
    return pixels, np.concatenate([within, grid / SIDE], axis=1)


def _add_lamps(scene: np.ndarray, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A short exposure keeps the highlights that the photograph's long one clipped."""
    scene = scene + np.maximum(scene - 0.85, 0) * log_uniform(rng, 0.5, 16)
    for _ in range(rng.integers(1, 4) if rng.random() < 0.25 else 0):
        centre = position[:, rng.integers(2 * SIDE), rng.integers(SIDE), None, None]
        glow = np.exp(-np.square(position - centre).sum(0) / log_uniform(rng, 0.005, 0.05) ** 2)
        scene = scene + (glow * log_uniform(rng, 1, 6))[..., None]
    return scene


def _photograph(scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An underexposed frame from a camera with a tone curve, whose toe adds contrast and saturation."""
    level = log_uniform(rng, 0.008, 0.24)
    contrast = 1 + rng.uniform(0.7, 1.25) * min(1.3, 0.58 * math.log(0.27 / level))  # more, the deeper in the toe
    channels = scene.shape[2]
    luma = scene.mean(2, keepdims=True)
    dim = np.maximum(luma + (scene - luma) * rng.uniform(0.95, 1.45), 0) ** contrast
    dim *= np.exp(rng.normal(0, 0.06, channels)).astype(np.float32)
    dim = np.minimum(dim * (level / (float(np.minimum(dim[SIDE:], 1).mean()) + 1e-4)), 1)

    noise = rng.standard_normal(dim.shape, np.float32)
    shared = rng.uniform(0, 0.5)
    noise = noise * (1 - shared) ** 0.5 + rng.standard_normal(luma.shape, np.float32) * shared**0.5
    if rng.random() < 0.3:  # demosaicing spreads noise over neighbours
        noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.4, 0.9)).reshape(dim.shape)
        noise /= noise.std()
    if rng.random() < 0.1:
        noise += rng.standard_normal((len(dim), 1, 1), np.float32) * rng.uniform(0, 0.4)  # row noise
    if channels == 3:
        noise *= np.array([rng.uniform(1, 1.5), 1, rng.uniform(1, 1.8)], np.float32)
    read = log_uniform(rng, 0.4, 1.8) if rng.random() < 0.8 else log_uniform(rng, 0.05, 4)
    shot = log_uniform(rng, 0.01, 0.15) * min(1, read)
    return dim, dim + noise * np.sqrt(read**2 + shot * 255 * np.minimum(dim, 0.15)) / 255


def _machine_vision(scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A frame from a camera with a plain gamma, down to a few electrons a pixel."""
    fraction = 1 / log_uniform(rng, 8, 1200)
    return np.minimum(scene * fraction ** (1 / GAMMA), 1), expose(scene, fraction, rng)


def underexpose(scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A scene of more than SIDE rows by either kind of camera: without noise, and with it."""
    return (_machine_vision if rng.random() < 0.25 else _photograph)(scene, rng)


def make_example(photograph: np.ndarray, rng: np.random.Generator, *, detail: bool) -> Example:
    """One darkened view of an 8-bit photograph: a crop of it if `detail`, else a mosaic of the whole."""
    lit, position = _view(photograph, rng)
    # Dim photographs make poor targets: lift them part of the way to a mid-grey mean.
    lit **= min(1, np.log(_MID_GREY) / np.log(np.clip(lit[SIDE:].mean(), 0.1, 0.9))) ** 0.25
    if rng.random() < 0.15:
        lit = cv2.cvtColor(lit, cv2.COLOR_BGR2GRAY)[..., None]
    scene = _add_lamps(lit, position, rng)
    dim, dark = underexpose(scene, rng)
    dark = np.rint(np.clip(dark, 0, 1) * 255).astype(np.uint8)
    if rng.random() < 0.12:
        _, jpeg = cv2.imencode(".jpg", dark, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 98))])
        dark = np.reshape(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED), dark.shape)  # pyright: ignore
    part = slice(0, SIDE) if detail else slice(SIDE, None)
    arrays = (np.minimum(scene[part], 1), dim[part], dark[part] / np.float32(255))
    lit, dim, noisy = (np.broadcast_to(array, (SIDE, SIDE, 3)).astype(np.float32) for array in arrays)
    return Example(lit, dim, noisy, measure(dark[SIDE:].squeeze()))
