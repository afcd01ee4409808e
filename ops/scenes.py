"""Pictures that Tapetum draws itself, for the demo, the benchmarks and the tests."""

import cv2
import numpy as np


def _texture(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Shading with a natural spectrum: each octave is weaker than the last."""
    octaves = (
        cv2.resize(rng.standard_normal((cells, cells), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
        / cells**0.6
        for cells in (3, 9, 27, 81)
    )
    return 1 + 0.2 * np.sum(list(octaves), axis=0)[..., None]


def draw_warehouse(seed: int, height: int = 400, width: int = 600) -> np.ndarray:
    """A well-lit rack of labelled boxes, 8-bit B, G, R."""
    rng = np.random.default_rng(seed)
    canvas = np.empty((400, 600, 3), np.uint8)
    canvas[:] = rng.integers(105, 150) + rng.integers(-10, 10, 3)
    for shelf in (120, 250, 380):
        left = int(rng.integers(-20, 20))
        while left < 600:
            right, top = left + int(rng.integers(45, 110)), shelf - int(rng.integers(45, 108))
            colour = np.clip(rng.integers(60, 180) + rng.integers(-45, 45, 3), 0, 255)
            cv2.rectangle(canvas, (left + 5, top + 5), (right + 5, shelf), (55, 55, 55), -1)
            cv2.rectangle(canvas, (left, top), (right, shelf), colour.tolist(), -1)
            cv2.rectangle(canvas, (left + 5, top + 8), (left + 42, top + 28), (215, 220, 222), -1)
            label = f"{'ABCDEFGH'[rng.integers(8)]}{rng.integers(10, 100)}"
            cv2.putText(
                canvas, label, (left + 7, top + 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (30, 30, 30), 1, cv2.LINE_AA
            )
            left = right + int(rng.integers(8, 30))
        cv2.rectangle(canvas, (0, shelf), (600, shelf + 10), (50, 110, 190), -1)
    scene = cv2.resize(cv2.GaussianBlur(canvas, (0, 0), 0.6), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(scene * _texture(rng, height, width), 0, 255).astype(np.uint8)


def draw_mural(seed: int, height: int, width: int) -> np.ndarray:
    """Overlapping shapes of many sizes: corners at every scale, for SLAM to hold on to."""
    rng = np.random.default_rng(seed)
    canvas = np.full((height, width, 3), 128, np.uint8)
    for radius in np.geomspace(120, 9, height * width // 900):
        centre = rng.integers((width, height))
        colour = np.clip(rng.integers(30, 230) + rng.integers(-35, 35, 3), 0, 255)
        corners = centre + rng.uniform(-radius, radius, (rng.integers(3, 6), 2))
        cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), colour.tolist(), cv2.LINE_AA)
    return np.clip(cv2.GaussianBlur(canvas, (0, 0), 0.7) * _texture(rng, height, width), 0, 255).astype(np.uint8)
