"""Views of a photograph as a descriptor meets them: from elsewhere, in other light, and in the dark."""

import cv2
import numpy as np

from ..simulation.lighting import log_uniform
from .darkness import underexpose

Viewport = tuple[float, float, float, float]  # left, top, width, height, as shares of the photograph
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def viewpoint(window: Viewport, rng: np.random.Generator, shift: float = 0) -> np.ndarray:
    """A homography from the unit square of a view to the photograph's: the window, moved and skewed by `shift`."""
    corners = _CORNERS + rng.uniform(-shift, shift, 2) * (1, 0.4) + rng.uniform(-shift, shift, (4, 2)) * 0.5
    corners = corners * window[2:] + window[:2]
    return cv2.getPerspectiveTransform(_CORNERS, corners.astype(np.float32))


def look(photograph: np.ndarray, homography: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The view, `size` pixels wide and high. It is drawn at twice that, against aliasing."""
    height, width = photograph.shape[:2]
    mapping = np.diag([width, height, 1]) @ homography @ np.diag([0.5 / size[0], 0.5 / size[1], 1])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    large = cv2.warpPerspective(
        photograph, mapping, (2 * size[0], 2 * size[1]), flags=flags, borderMode=cv2.BORDER_REFLECT
    )
    return cv2.resize(large, size, interpolation=cv2.INTER_AREA)


def grey(view: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def relight(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The view by lamplight: pools of light, a dark sky, some blur and grain, and often no colour."""
    size = view.shape[1::-1]
    scene = view.astype(np.float32) / 255
    scene *= np.exp(cv2.resize(rng.normal(0, 0.5, (4, 6)).astype(np.float32), size, interpolation=2))[..., None]
    if rng.random() < 0.5:
        bright = cv2.GaussianBlur(view.min(2), (0, 0), 2).astype(np.float32) / 255
        high = np.linspace(1, -0.5, size[1], dtype=np.float32).clip(0, 0.6)[:, None] / 0.6
        scene *= (1 - 0.85 * high * ((bright - 0.5) * 5).clip(0, 1))[..., None]
    scene = cv2.GaussianBlur(scene, (0, 0), log_uniform(rng, 0.3, 1.4)) * np.exp(rng.normal(0, 0.1, 3))
    scene = (scene * (0.42 / (scene.mean() + 1e-3))) ** rng.uniform(0.7, 1.3)
    scene += rng.standard_normal((*view.shape[:2], 1), np.float32) * log_uniform(rng, 0.003, 0.04)
    lit = np.rint(scene.clip(0, 1) * 255).astype(np.uint8)
    return grey(lit) if rng.random() < 0.6 else lit


def in_the_dark(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The 8-bit view as a camera of up to 2.2 times its size records it, brought back to size in 16 bits."""
    scale = max(1, rng.uniform(0.7, 2.2))
    scene = cv2.resize(view, None, fx=scale, fy=scale).astype(np.float32) / 255
    if np.array_equal(view[..., 0], view[..., 2]) and rng.random() < 0.6:  # a grey sensor
        scene = scene[..., :1]
    if rng.random() < 0.65:  # down to a signal well under the read noise
        dark = scene ** rng.uniform(1, 1.6) * log_uniform(rng, 0.01, 0.06)
        dark += rng.standard_normal(scene.shape, np.float32) * (log_uniform(rng, 1, 3) / 255)
    else:
        dark = underexpose(scene, rng)
    recorded = np.rint(dark.clip(0, 1) * 255).astype(np.uint16) * 257
    small = cv2.resize(recorded, view.shape[1::-1], interpolation=cv2.INTER_AREA)
    return small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2BGR)
