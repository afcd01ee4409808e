"""A sensor's short exposure, simulated: what the same camera would have seen with less light."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..treatment import Denoise, Subject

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


@dataclass(frozen=True)
class Darkening:
    """A treatment, and its own engine. A frame's noise depends on the seed and its name alone."""

    fraction: Fraction
    seed: int
    lossless = True
    temporal = False
    denoise: Denoise = "off"
    device = "cpu"
    batch_pixels = 0

    @classmethod
    def parse(cls, exposure: str | float | Fraction, seed: int) -> Self:
        try:
            fraction = Fraction(str(exposure).replace(" ", "")[:24] if "e" not in str(exposure) else float(exposure))
        except (ValueError, ZeroDivisionError, OverflowError):
            fraction = Fraction(0)
        if not 0 < fraction <= 1:
            raise InputError(f"--exposure {exposure}: not a fraction of the light; give one up to 1, such as 1/300")
        return cls(fraction, seed)

    def identity(self) -> dict[str, Any]:
        return {"darken": 1, "exposure": str(self.fraction), "seed": self.seed}

    def load(self, device: str, *, threads: int, frames: int) -> Self:
        return self

    def __call__(self, subjects: Sequence[Subject]) -> list[np.ndarray | None]:
        seeds = (hashlib.sha256(f"{self.seed}:{subject.name}".encode()).digest() for subject in subjects)
        return [
            darken(subject.pixels, float(self.fraction), np.random.default_rng(int.from_bytes(seed)))
            for subject, seed in zip(subjects, seeds, strict=True)
        ]
