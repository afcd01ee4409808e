"""Training examples made by darkening well-lit photographs, so that no real pairs are needed."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..enhance.exposure import FRAMES, MEAN, NOISE, measure
from ..simulation.camera import FULL_WELL, Camera, Response
from ..simulation.lighting import headlamp, log_uniform, street

SIDE = 80  # of a crop
_CAST, _CAST_SPREAD = (-0.06, 0.06, 0), (0.18, 0.08, 0.13)  # of the channels' log gains


class Example(NamedTuple):
    """One frame three ways, each (H, W, 3) in 0–1, and its exposure."""

    lit: np.ndarray  # the same scene and camera, exposed for longer
    dim: np.ndarray  # dark, but free of noise
    dark: np.ndarray  # as the camera records it, and perhaps merged with its neighbours
    exposure: np.ndarray


class Mix(NamedTuple):
    """The shares of the kinds of camera among the examples, and whether some are the mean of several frames."""

    shares: tuple[float, float, float]  # stills, video, machine vision
    bursts: bool
    area: int  # pixels of an example, about


class Look(NamedTuple):
    """How dark and noisy a frame is."""

    level: float  # its mean
    noise: float  # of one channel at that level, in 8-bit steps
    grey: bool

    @classmethod
    def of(cls, frame: np.ndarray) -> Self:
        exposure, grey = measure(frame), np.array_equal(frame[..., 0], frame[..., 2])
        # The statistic is of the flatter blocks' luminance, which has less noise than one channel.
        return cls(float(exposure[MEAN]), float(exposure[NOISE]) * 255 * (1.1 if grey else 1.3), grey)


def _view(
    photograph: np.ndarray, rng: np.random.Generator, area: int, scale: float
) -> tuple[np.ndarray, tuple[int, int]]:
    """Part of a photograph as a sensor sees it, and the size of the frame, which is `scale` times smaller."""
    height, width = photograph.shape[:2]
    rows, columns = (int(side * rng.uniform(0.5, 1)) for side in (height, width))
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    zoom = max(min(1.2, (area / max(1, scale) / (rows * columns)) ** 0.5), SIDE / min(rows, columns))
    size = max(SIDE, round(columns * zoom)), max(SIDE, round(rows * zoom))
    part = photograph[top : top + rows, left : left + columns][:, :: rng.choice([1, -1])]
    method = cv2.INTER_AREA if zoom * scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(part, (round(size[0] * scale), round(size[1] * scale)), interpolation=method), size


def _any_response(rng: np.random.Generator) -> Response:
    return Response(rng.uniform(1.9, 2.6), log_uniform(rng, 0.002, 0.06), log_uniform(rng, 0.2, 4))


def _unclipped(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A short exposure keeps the highlights that the photograph's long one clipped."""
    return light + np.maximum(light - 0.75, 0) * log_uniform(rng, 0.5, 40)


def _in_the_toe(lit: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """An underexposed frame from a camera whose toe adds contrast and saturation: more, the deeper in it."""
    contrast = 1 + rng.uniform(0.7, 1.25) * min(1.3, max(0, 0.58 * math.log(0.27 / level)))
    scene = lit + np.maximum(lit - 0.85, 0) * log_uniform(rng, 0.5, 16)
    grey = scene.mean(2, keepdims=True)
    dim = np.maximum(grey + (scene - grey) * rng.uniform(0.95, 1.45), 0) ** contrast
    if dim.shape[2] == 3:  # white balance fails in the dark, mostly towards the sensor's own green
        dim *= np.exp(rng.normal(_CAST, _CAST_SPREAD) * contrast / 2).astype(np.float32)
    return np.minimum(dim * (level / (float(np.minimum(dim, 1).mean()) + 1e-4)), 1)


def _exposure_for(level: float, light: np.ndarray, response: Response) -> float:
    """The factor on the light that gives a frame this mean."""
    sample, factors = light[::8, ::8].reshape(-1, 1)[::2], np.geomspace(1e-5, 1e3, 25, dtype=np.float32)
    means = response.encode(sample * factors).mean(0) + np.arange(len(factors)) * 1e-9
    return float(np.exp(np.interp(np.log(level), np.log(means + 1e-9), np.log(factors))))


def _stills_camera(response: Response, look: Look, rng: np.random.Generator) -> Camera:
    """One whose noise is the look's at the look's level, part of it from the light and part from the read-out."""
    low, high = response.decode(np.array([look.level, look.level + look.noise / 255]))
    shot_share = rng.uniform(0.1, 0.8)
    electrons = float(low / (shot_share * (high - low) ** 2))
    return Camera(
        electrons,
        float((1 - shot_share) ** 0.5 * (high - low) * electrons),
        response,
        balance=(rng.uniform(1, 2.2), 1, rng.uniform(1, 2.5)),
        bayer=rng.random() < 0.35,
        row_noise=rng.uniform(0, 0.4) * (rng.random() < 0.1),
    )


def _processing(camera: Camera, rng: np.random.Generator) -> Camera:
    """As in a phone, a drone or a dashcam."""
    h264 = rng.random() < 0.6
    return replace(
        camera,
        denoising=rng.uniform(0, 1) * (rng.random() < 0.7),
        black_level=rng.uniform(0, 4) / 255 * (rng.random() < 0.6),
        codec="h264" if h264 else "jpeg",
        quality=int(rng.integers(10, 27) if h264 else rng.integers(60, 98)),
    )


def _machine_vision(rng: np.random.Generator, *, deep: bool) -> tuple[Camera, float]:
    """A camera with a plain gamma, and an exposure that leaves down to an electron a pixel."""
    return Camera(FULL_WELL), 1 / log_uniform(rng, 100 if deep else 8, 4000 if deep else 1500)


def underexpose(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An evenly lit scene in 0–1, (H, W, 1 or 3), as either kind of camera records it in the dark."""
    if rng.random() < 0.25:
        camera, factor = _machine_vision(rng, deep=False)
        light = camera.response.decode(scene)
    else:
        response, look = _any_response(rng), Look(log_uniform(rng, 0.008, 0.26), log_uniform(rng, 0.4, 2.5), False)
        light = response.decode(scene)
        camera, factor = _stills_camera(response, look, rng), _exposure_for(look.level, light, response)
    return camera.record(light * factor, scene.shape[1::-1], rng)[0] / np.float32(255)


def _merged(frames: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """As temporal denoising averages them: a little out of line, and here and there the first one alone."""
    shifts = np.rint(rng.normal(0, rng.uniform(0, 0.6), (len(frames) - 1, 2))).astype(int)
    moved = (np.roll(frame, shift, (0, 1)) for frame, shift in zip(frames[1:], shifts, strict=True))
    mean = sum(moved, frames[0].astype(np.float32)) / len(frames)
    top, left = (rng.integers(side) for side in mean.shape[:2])
    alone = slice(top, top + SIDE // 2), slice(left, left + SIDE // 2)
    mean[alone] = cv2.GaussianBlur(frames[0][alone], (0, 0), 0.7).reshape(mean[alone].shape)
    return mean


def make_example(photograph: np.ndarray, rng: np.random.Generator, look: Look | None, mix: Mix) -> Example:
    """One night's view of an 8-bit photograph."""
    kind = "stills" if look else rng.choice(["stills", "video", "machine vision"], p=mix.shares)
    burst = mix.bursts and rng.random() < {"stills": 0.08, "video": 0.35, "machine vision": 0.55}[kind]
    level = log_uniform(rng, 0.012, 0.3) if kind == "stills" else log_uniform(rng, 0.02, 0.25)
    noise = log_uniform(rng, 0.35, 2.5) if kind == "stills" else log_uniform(rng, 0.8, 5)
    look = look or Look(level, noise, rng.random() < (0.4 if kind == "machine vision" else 0.1))
    look = Look(float(np.clip(look.level, 0.002, 0.3)), max(look.noise, 0.1), look.grey)

    resized = kind == "video" and rng.random() < 0.7
    view, size = _view(photograph, rng, mix.area, log_uniform(rng, 0.75, 2.2) if resized else 1)
    view = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)[..., None] if look.grey else view
    response = Response() if kind == "machine vision" else _any_response(rng)
    light = _unclipped(response.decode(np.arange(256, dtype=np.float32) / 255)[np.asarray(view, np.uint8)], rng)
    lit = view / np.float32(255)
    if uneven := rng.random() < (0.12 if kind == "stills" else 0.5):
        light = street(light, rng) if rng.random() < 0.75 else headlamp(light, rng)
        lit = response.encode(light * _exposure_for(rng.uniform(0.35, 0.6), light, response))

    camera = _stills_camera(response, look, rng)
    if kind == "machine vision":
        camera, factor = _machine_vision(rng, deep=burst)
        factor *= _exposure_for(float(lit.mean()), light, response)
    elif kind == "stills" and not uneven and rng.random() < 0.88:
        light, factor = response.decode(_in_the_toe(lit, look.level, rng)), 1
    else:
        factor = _exposure_for(look.level, light, response)
        pedestal = rng.uniform(0, 0.7) if rng.random() < 0.12 else rng.uniform(-0.1, 0.1)
        camera = replace(camera, black_level=pedestal * min(look.level, 0.07))
    if kind == "video":
        camera = _processing(camera, rng)
    elif rng.random() < 0.12:
        camera = replace(camera, codec="jpeg", quality=int(rng.integers(75, 98)))

    count = int(rng.integers(3, 16 if kind == "machine vision" else 8)) if burst else 1
    frames = camera.record(light * factor, size, rng, count)
    exposure = measure(frames[0].squeeze())
    exposure[FRAMES] = 2 * count - 1 if kind == "video" else count  # a codec carries noise from frame to frame
    arrays = (
        np.atleast_3d(cv2.resize(lit, size, interpolation=cv2.INTER_AREA)),
        camera.ideal(light * factor, size),
        (_merged(frames, rng) if burst else frames[0]) / np.float32(255),
    )
    lit, dim, dark = (np.broadcast_to(array, (size[1], size[0], 3)).astype(np.float32) for array in arrays)
    return Example(lit, dim, dark, exposure)


def exposed_longer(frame: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> Example:
    """A real dark frame, a quarter of its size, and how some camera would have shown it with more light."""
    small = cv2.resize(frame / np.float32(np.iinfo(frame.dtype).max), None, None, 0.25, 0.25, cv2.INTER_AREA)
    light = (response := _any_response(rng)).decode(small)
    lit = response.encode(light * _exposure_for(rng.uniform(0.38, 0.6), light, response))
    return Example(lit.astype(np.float32), small, small, exposure)
