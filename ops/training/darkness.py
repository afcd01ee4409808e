"""Training examples made by darkening well-lit photographs, so that no real pairs are needed."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..enhance.darken import GAMMA, expose
from ..enhance.exposure import BLOCK, FRAMES, MEAN, NOISE, measure, sample_blocks

SIDE = 80  # of a crop, and of the mosaic that stands for the whole frame
_MID_GREY = 0.35
_CAST, _CAST_SPREAD = (-0.06, 0.06, 0), (0.18, 0.08, 0.13)  # of the channels' log gains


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


class Camera(NamedTuple):
    """How one real dark frame was exposed."""

    level: float
    noise: float  # in 8-bit steps
    grey: bool

    @classmethod
    def of(cls, frame: np.ndarray) -> Self:
        exposure, grey = measure(frame), np.array_equal(frame[..., 0], frame[..., 2])
        # The statistic is of the flatter blocks' luminance, which has less noise than one channel.
        return cls(float(exposure[MEAN]), float(exposure[NOISE]) * 255 * (1.1 if grey else 1.3), grey)


Exposed = tuple[np.ndarray, Callable[[int], np.ndarray]]
"""A darkened scene without noise, and a way to record its first rows, each time with fresh noise."""


def _demosaiced(noise: np.ndarray) -> np.ndarray:
    """One channel of noise, taken as a Bayer mosaic and interpolated as cameras do."""
    mosaic = (noise[..., 0] * 4096 + 32768).clip(0, 65535).astype(np.uint16)
    return (cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR).astype(np.float32) - 32768) / 3000


def _photograph(scene: np.ndarray, rng: np.random.Generator, camera: Camera | None = None) -> Exposed:
    """An underexposed frame from a camera with a tone curve, whose toe adds contrast and saturation."""
    level = (
        min(0.24, max(0.002, camera.level * log_uniform(rng, 0.8, 1.25))) if camera else log_uniform(rng, 0.008, 0.26)
    )
    contrast = 1 + rng.uniform(0.7, 1.25) * min(1.3, 0.58 * math.log(0.27 / level))  # more, the deeper in the toe
    channels = scene.shape[2]
    luma = scene.mean(2, keepdims=True)
    dim = np.maximum(luma + (scene - luma) * rng.uniform(0.95, 1.45), 0) ** contrast
    if channels == 3:  # white balance fails in the dark, mostly towards the sensor's own green
        dim *= np.exp(rng.normal(_CAST, _CAST_SPREAD) * contrast / 2).astype(np.float32)
    dim = np.minimum(dim * (level / (float(np.minimum(dim[len(dim) // 2 :], 1).mean()) + 1e-4)), 1)

    shared, spread, rows = rng.uniform(0, 0.5), rng.random(), rng.uniform(0, 0.4) * (rng.random() < 0.1)
    blur, gains = rng.uniform(0.4, 0.9), np.array([rng.uniform(1, 1.5), 1, rng.uniform(1, 1.8)], np.float32)
    read = log_uniform(rng, 0.4, 1.8) if rng.random() < 0.8 else log_uniform(rng, 0.05, 4)
    read = camera.noise * log_uniform(rng, 0.6, 1.2) if camera else read
    shot = log_uniform(rng, 0.01, 0.15) * min(1, read)
    deviation = np.sqrt(read**2 + shot * 255 * np.minimum(dim, 0.15)) / 255 * (gains if channels == 3 else 1)

    def record(height: int) -> np.ndarray:
        noise, shape = rng.standard_normal(luma[:height].shape, np.float32), dim[:height].shape
        if channels == 3 and spread > 0.8:
            noise = _demosaiced(noise)
        else:
            noise = noise * shared**0.5 + rng.standard_normal(shape, np.float32) * (1 - shared) ** 0.5
        if spread < 0.25:  # the camera's own processing spreads noise over neighbours
            noise = cv2.GaussianBlur(noise, (0, 0), blur).reshape(shape)
            noise /= noise.std()
        return dim[:height] + (noise + rng.standard_normal((height, 1, 1), np.float32) * rows) * deviation[:height]

    return dim, record


def _machine_vision(scene: np.ndarray, rng: np.random.Generator, deepest: bool = False) -> Exposed:
    """A frame from a camera with a plain gamma, down to a few electrons a pixel."""
    fraction = 1 / log_uniform(rng, 150 if deepest else 8, 1500)
    return np.minimum(scene * fraction ** (1 / GAMMA), 1), lambda height: expose(scene[:height], fraction, rng)


def underexpose(scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A scene by either kind of camera: without noise, and with it."""
    dim, record = (_machine_vision if rng.random() < 0.25 else _photograph)(scene, rng)
    return dim, record(len(scene))


def _stored(recorded: np.ndarray, quality: int | None) -> np.ndarray:
    frame = np.rint(np.clip(recorded, 0, 1) * 255).astype(np.uint8)
    if quality is None:
        return frame
    _, jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.reshape(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED), frame.shape)  # pyright: ignore


def _merged(frames: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Crops as temporal denoising averages them: a little out of line, and here and there the first one alone."""
    shifts = np.rint(rng.normal(0, rng.uniform(0, 0.8), (len(frames) - 1, 2))).astype(int)
    moved = (np.roll(frame, shift, (0, 1)) for frame, shift in zip(frames[1:], shifts, strict=True))
    mean = sum(moved, frames[0].astype(np.float32)) / len(frames)
    if rng.random() < 0.2:
        top, left = rng.integers(-SIDE // 2, SIDE, 2)
        alone = slice(max(0, top), top + SIDE // 2), slice(max(0, left), left + SIDE // 2)
        mean[alone] = frames[0][alone]
    return mean


def make_example(photograph: np.ndarray, rng: np.random.Generator, *, detail: bool, camera: Camera | None) -> Example:
    """One darkened view of an 8-bit photograph: a crop of it if `detail`, else a mosaic of the whole."""
    lit, position = _view(photograph, rng)
    # Dim photographs make poor targets: lift them part of the way to a mid-grey mean.
    lit **= min(1, np.log(_MID_GREY) / np.log(np.clip(lit[SIDE:].mean(), 0.1, 0.9))) ** 0.25
    if camera.grey if camera else rng.random() < 0.15:
        lit = cv2.cvtColor(lit, cv2.COLOR_BGR2GRAY)[..., None]
    scene = _add_lamps(lit, position, rng)
    burst = int(rng.integers(3, 16)) if detail and rng.random() < 0.25 else 1
    if not camera and rng.random() < (0.7 if burst > 1 else 0.2):
        dim, record = _machine_vision(scene, rng, deepest=burst > 1)
    else:
        dim, record = _photograph(scene, rng, camera)
    quality = int(rng.integers(75, 98)) if rng.random() < 0.12 else None
    frames = [_stored(record(height), quality) for height in [2 * SIDE] + [SIDE] * (burst - 1)]
    exposure, part = measure(frames[0][SIDE:].squeeze()), slice(0, SIDE) if detail else slice(SIDE, None)
    exposure[FRAMES] = burst
    dark = _merged([frame[part] for frame in frames], rng) if burst > 1 else frames[0][part]
    arrays = (np.minimum(scene[part], 1), dim[part], dark / np.float32(255))
    lit, dim, noisy = (np.broadcast_to(array, (SIDE, SIDE, 3)).astype(np.float32) for array in arrays)
    return Example(lit, dim, noisy, exposure)
