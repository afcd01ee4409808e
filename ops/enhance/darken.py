"""A sensor's short exposure, simulated: what the same camera would have seen with less light."""

import numpy as np

GAMMA = 2.2
FULL_WELL = 4000  # electrons at white
READ_NOISE = 2  # electrons


def expose(light: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Gamma-coded values, white at 1, as seen with this fraction of the light: 0–1, not yet quantised."""
    electrons = rng.poisson(light**GAMMA * (FULL_WELL * fraction)).astype(np.float32)
    electrons += READ_NOISE * rng.standard_normal(light.shape, np.float32)
    return np.clip(electrons / FULL_WELL, 0, 1) ** (1 / GAMMA)


def darken(pixels: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """An 8- or 16-bit frame as seen with this fraction of the light."""
    white = np.iinfo(pixels.dtype).max
    return np.rint(expose(pixels / np.float32(white), fraction, rng) * white).astype(pixels.dtype)
