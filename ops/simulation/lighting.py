"""Uneven light on an evenly lit scene. Scenes are linear, (H, W, 1 or 3), with the original's white at 1."""

import cv2
import numpy as np

from ..enhance.exposure import LUMA

SODIUM, LED, SKY = (0.1, 0.75, 1.85), (1.1, 1.0, 0.95), (1.5, 1.0, 0.8)  # linear B, G, R
_GRID = 64  # cells along the longer side; light varies slowly enough to be computed on them
_DRIFT = 0.03  # of the frame a second, at which the street's lamps pass by


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _cells(scene: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column and row, from 0 to 1, of a coarse grid over the scene."""
    rows, columns = (max(2, side * _GRID // max(scene.shape)) for side in scene.shape[:2])
    down, across = np.mgrid[:rows, :columns].astype(np.float32)
    return (across + 0.5) / columns, (down + 0.5) / rows


def _enlarged(coarse: np.ndarray, scene: np.ndarray) -> np.ndarray:
    return np.atleast_3d(cv2.resize(coarse.astype(np.float32), scene.shape[1::-1], interpolation=cv2.INTER_LINEAR))


def _tint(colour: tuple[float, float, float], scene: np.ndarray) -> np.ndarray:
    """As this camera sees it."""
    return np.array(colour if scene.shape[2] == 3 else [np.dot(colour, LUMA)], np.float32)


def glare(scene: np.ndarray, share: float) -> np.ndarray:
    """The lens scatters a share of the light: a little into a glow round each lamp, and a little into a wide veil."""
    across, _ = _cells(scene)
    coarse = cv2.resize(scene, across.shape[::-1], interpolation=cv2.INTER_AREA)
    scattered = cv2.GaussianBlur(coarse, (0, 0), 1.2) + 0.3 * cv2.GaussianBlur(coarse, (0, 0), 6)
    return scene + _enlarged(scattered * share, scene)


def street(scene: np.ndarray, rng: np.random.Generator, seconds: float = 0) -> np.ndarray:
    """Pools of light under sodium or white lamps, some of them in view, with the sky's glow between.

    The same generator state gives the same street, whose lamps drift outwards and down as `seconds` pass.
    """
    across, down = _cells(scene)
    light = np.ones((*across.shape, 1), np.float32) * _tint(SKY, scene) * log_uniform(rng, 0.002, 0.08)
    bulbs = np.zeros_like(scene)
    sodium_share, cut_off = rng.random(), rng.uniform(1.5, 3.5)  # 1.5 is a bare bulb above a plane
    for _ in range(rng.integers(2, 7)):
        tint = _tint(SODIUM if rng.random() < sodium_share else LED, scene)
        x, start, radius = rng.uniform(0.05, 0.95), rng.random(), log_uniform(rng, 0.06, 0.3)
        passage = (start + _DRIFT * seconds) % 1
        x, y = x + (x - 0.5) * 0.3 * passage, 0.15 + 0.9 * passage
        power = log_uniform(rng, 0.4, 2.5) * min(1, 10 * passage, 10 * (1 - passage))  # none pops into view
        distance = np.hypot(across - x, (down - y) * rng.uniform(0.6, 1.6)) / radius
        light += (power * (1 + distance**2) ** -cut_off)[..., None] * tint
        in_view, size, glow = rng.random() < 0.6, log_uniform(rng, 0.002, 0.012), log_uniform(rng, 20, 400)
        if in_view:
            centre = round(16 * x * scene.shape[1]), round(16 * (y - radius) * scene.shape[0])
            cv2.circle(bulbs, centre, round(16 * size * max(scene.shape)), (tint * glow * power).tolist(), -1, shift=4)
    bulbs = cv2.GaussianBlur(bulbs, (0, 0), 0.8).reshape(scene.shape)
    return glare(scene * _enlarged(light, scene) + bulbs, log_uniform(rng, 0.01, 0.06))


def headlamp(scene: np.ndarray, rng: np.random.Generator, depth: np.ndarray | None = None) -> np.ndarray:
    """A beam from beside the camera, which falls off with the square of the distance.

    `depth` is in metres, and 0 where unknown. Without it, the scene recedes towards the top, as a floor does.
    """
    across, down = _cells(scene)
    off_axis = np.hypot(across - rng.uniform(0.42, 0.58), (down - rng.uniform(0.5, 0.65)) * 0.75)
    beam = _enlarged(0.05 + np.exp(-((off_axis / rng.uniform(0.25, 0.45)) ** 2)), scene)
    metres = _enlarged(1 / (0.15 + 0.7 * down), scene) if depth is None else _filled(depth, scene)
    falloff = (1.5 / np.maximum(metres, 0.5)) ** 2  # the original's brightness at 1.5 m
    return glare(scene * (beam * falloff * _tint(LED, scene) + log_uniform(rng, 0.001, 0.01)), 0.01)


def _filled(depth: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """Each hole takes the depth around it, so that the sensor's gaps are not drawn into the picture."""
    depth = cv2.resize(depth.astype(np.float32), scene.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    known = depth > 0
    if not known.any():
        return np.full_like(scene[..., :1], 5)
    nearest = cv2.distanceTransformWithLabels((~known).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.atleast_3d(cv2.GaussianBlur(depth[known][nearest[1] - 1], (0, 0), 1.5))
