"""The descriptor models by name, and all that a worker needs to describe frames. Naming one imports no torch."""

import hashlib
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from ..enhance.models import Model, find_model
from ..named_weights import find_weights
from ..storage import PathLike
from .fit import Fit, Form

if TYPE_CHECKING:
    from .adapter import Adapter
    from .describer import Describer

# Raise this whenever the same frame and weights would give another descriptor. An index keeps to the number that
# it was made with, so the describer must go on computing every earlier one.
ALGORITHM_VERSION = 1
DEFAULT_DESCRIPTOR, DEFAULT_ENHANCER = "dspformer", "resem"
SHIPPED = ("dspformer",)
# Each adapter's module and class. Those that are not shipped have no weights of their own.
ADAPTERS = {
    "dspformer": "dspformer.DSPFormer",
    "dinov2-vlad": "adapter.PlainVlad",
    "dinov2-class": "adapter.ClassToken",
}


@dataclass(frozen=True)
class Descriptor:
    """A descriptor model, by name and weights."""

    name: str
    weights: bytes | None = field(default=None, repr=False)

    @property
    def sha256(self) -> str | None:
        return None if self.weights is None else hashlib.sha256(self.weights).hexdigest()

    def network(self) -> "Adapter":
        from .. import weights

        places = {name: path.split(".") for name, path in ADAPTERS.items()}
        kinds = {name: getattr(import_module(f".{file}", __package__), kind) for name, (file, kind) in places.items()}
        if self.weights is None:
            return kinds[self.name]()
        return weights.load(self.weights, self.name, "descriptor", kinds)


def find_descriptor(descriptor: PathLike) -> Descriptor:
    """A descriptor model by its name, or from a weights file."""
    weightless = [name for name in ADAPTERS if name not in SHIPPED]
    return Descriptor(*find_weights(descriptor, __package__ or "", SHIPPED, weightless))


def find_enhancer(model: PathLike) -> Model | None:
    """The enhancer in front of a descriptor, which may be "none"."""
    return None if isinstance(model, str) and model.lower() == "none" else find_model(model)


@dataclass(frozen=True)
class Description:
    """A picklable order to describe frames. The backbone travels in it, so workers need no hub."""

    descriptor: Descriptor
    enhancer: Model | None
    backbone: bytes = field(repr=False)
    fit: Fit | None = None  # needed for any form but tokens
    form: Form = "tokens"
    local_features: bool = False
    algorithm: int = ALGORITHM_VERSION

    def load(self, device: str, *, threads: int) -> "Describer":
        from .describer import Describer

        return Describer(self, device, threads=threads)
