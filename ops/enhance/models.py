"""The enhancement models by name. Naming one imports no torch; loading it does."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..named_weights import find_weights
from ..storage import PathLike
from ..treatment import Engine

if TYPE_CHECKING:
    from torch import nn

# Raise this whenever the same input, weights and settings would give other pixels.
ALGORITHM_VERSION = 1
DEFAULT_MODEL = "compact"


WEIGHTLESS = ("tone-map", "clahe")
SHIPPED = ("compact", "resem")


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

    def network(self) -> "nn.Module":
        """The torch module that maps frames and their exposures to frames."""
        from .. import weights
        from .compact import Compact
        from .resem import ResEM
        from .tonemap import ToneMap

        if self.weights is not None:
            return weights.load(self.weights, self.name, "enhancer", {"compact": Compact, "resem": ResEM})
        if self.name != "tone-map":
            raise InputError(f"{self.name}: this model is not a network; choose {', '.join(SHIPPED)} or tone-map")
        return ToneMap()

    def load(self, device: str, *, threads: int, frames: int) -> Engine:
        if self.name == "clahe":
            from .clahe import Clahe

            return Clahe()
        from .engine import TorchEngine

        return TorchEngine(self.network(), device, threads=threads, frames=frames)


def find_model(model: PathLike) -> Model:
    """A model by its name, or from a weights file."""
    return Model(*find_weights(model, __package__ or "", SHIPPED, WEIGHTLESS))
