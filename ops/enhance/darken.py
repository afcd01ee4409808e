"""Darkness, simulated: what the same camera would have seen with less light, or another camera by lamplight."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from ..codecs.picture import Picture
from ..errors import InputError
from ..options import Denoise, Scene
from ..sensor.develop import Developed, written_white
from ..sensor.levels import StreamClues, stretched, white_level
from ..simulation.camera import FULL_WELL, GAMMA, READ_NOISE
from ..simulation.scenes import film
from ..treatment import Subject
from .exposure import measure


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
    scene: Scene = "even"
    algorithm = 2  # raise this whenever the same input and settings would give other pixels
    lossless = True
    temporal = False
    denoise: Denoise = "off"
    device = "cpu"
    batch_pixels = 0

    @classmethod
    def parse(cls, exposure: str | float | Fraction, seed: int, scene: Scene = "even") -> Self:
        try:
            fraction = Fraction(str(exposure).replace(" ", "")[:24] if "e" not in str(exposure) else float(exposure))
        except (ValueError, ZeroDivisionError, OverflowError):
            fraction = Fraction(0)
        if not 0 < fraction <= 1:
            raise InputError(f"--exposure {exposure}: not a fraction of the light; give one up to 1, such as 1/300")
        return cls(fraction, seed, scene)

    @property
    def wants_depth(self) -> bool:
        return self.scene == "headlamp"

    def identity(self) -> dict[str, Any]:
        scene = {} if self.scene == "even" else {"scene": self.scene}
        return {"darken": 1, "exposure": str(self.fraction), "seed": self.seed} | scene

    def develop(self, picture: Picture, others: StreamClues = tuple) -> Developed:
        pixels = stretched(picture.pixels, white := white_level(picture, others))
        return Developed(pixels, pixels, measure(pixels), white, written_white(picture))

    def load(self, device: str, *, threads: int, frames: int) -> Self:
        return self

    def __call__(self, subjects: Sequence[Subject]) -> list[np.ndarray | None]:
        return [self._darkened(subject) for subject in subjects]

    def _generator(self, name: str) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(hashlib.sha256(f"{self.seed}:{name}".encode()).digest()))

    def _darkened(self, subject: Subject) -> np.ndarray:
        noise = self._generator(subject.name)
        if self.scene == "even":
            return darken(subject.pixels, float(self.fraction), noise)
        lamps = self._generator(f"lamps of {subject.name}" if subject.time is None else "lamps")
        seconds, fraction = (subject.time or 0) / 1e9, float(self.fraction)
        return film(
            subject.pixels, self.scene, fraction, lamps=lamps, noise=noise, seconds=seconds, depth=subject.depth
        )
