"""The enhancement models by name. Naming one imports no torch; loading it does."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from ..errors import InputError
from ..storage import PathLike, locate
from ..treatment import Engine

# Raise this whenever the same input, weights and settings would give other pixels.
ALGORITHM_VERSION = 1
DEFAULT_MODEL = "compact"
_MAX_WEIGHTS = 1 << 30


def _tone_map(device: str, threads: int, frames: int) -> Engine:
    from .engine import TorchEngine
    from .tonemap import ToneMap

    return TorchEngine(ToneMap(), device, threads=threads, frames=frames)


def _clahe(_device: str, _threads: int, _frames: int) -> Engine:
    from .clahe import Clahe

    return Clahe()


WEIGHTLESS: dict[str, Callable[[str, int, int], Engine]] = {"tone-map": _tone_map, "clahe": _clahe}
SHIPPED = ("compact",)


@dataclass(frozen=True)
class Model:
    """A model with its weights in hand, so that every worker runs the very bytes that were hashed."""

    name: str
    weights: bytes | None = field(default=None, repr=False)
    lossless = False
    temporal = True

    @property
    def sha256(self) -> str | None:
        return None if self.weights is None else hashlib.sha256(self.weights).hexdigest()

    def identity(self) -> dict[str, Any]:
        return {"enhance": ALGORITHM_VERSION, "model": self.sha256 or self.name}

    def load(self, device: str, *, threads: int, frames: int) -> Engine:
        if self.weights is None:
            return WEIGHTLESS[self.name](device, threads, frames)
        from . import weights
        from .engine import TorchEngine

        return TorchEngine(weights.load(self.weights, self.name), device, threads=threads, frames=frames)


def find_model(model: PathLike) -> Model:
    """A model by its name, or from a weights file."""
    if isinstance(model, str) and (name := model.lower()) in (*SHIPPED, *WEIGHTLESS):
        shipped = resources.files(__package__ or "") / "weights" / f"{name}.safetensors"
        return Model(name, shipped.read_bytes() if name in SHIPPED else None)
    file = locate(model)
    if (entry := file.stat()) is None:
        names = ", ".join([*SHIPPED, *WEIGHTLESS])
        raise InputError(f"{model}: no such model or weights file; choose {names} or a .safetensors file")
    if entry.size > _MAX_WEIGHTS:
        raise InputError(f"{file}: weights files are limited to 1 GiB; check that this is one")
    return Model(str(file), file.read())
