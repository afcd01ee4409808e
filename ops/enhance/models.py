"""The enhancement models by name. Naming one imports no torch; loading it does."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, get_args

from ..codecs.picture import Picture
from ..errors import InputError
from ..named_weights import find_weights, read_header
from ..sensor.develop import Developed, Sensor
from ..sensor.levels import StreamClues
from ..storage import PathLike
from ..treatment import Denoise, Engine
from .brightness import Aim

if TYPE_CHECKING:
    from .network import Network

# Raise this whenever the same input, weights and settings would give other pixels.
ALGORITHM_VERSION = 2
DEFAULT_MODEL = "compact"
_ALIASES = {"fast": "compact"}  # the quickest network that denoises
WEIGHTLESS = ("tone-map", "clahe")
SHIPPED = ("compact", "two-stage", "resem")
DIMMEST, BRIGHTEST = 0.1, 0.8


@dataclass(frozen=True)
class Model:
    """A model with its weights in hand, so that every worker runs the very bytes that were hashed."""

    name: str
    weights: bytes | None = field(default=None, repr=False)
    denoise: Denoise = "off"
    brightness: float | None = None
    sensor: Sensor = field(default_factory=Sensor)
    lossless = False
    temporal = True
    wants_depth = False
    algorithm = ALGORITHM_VERSION

    def __post_init__(self) -> None:
        if self.brightness is None:
            return
        if not DIMMEST <= self.brightness <= BRIGHTEST:
            raise InputError(f"--brightness {self.brightness:g}: give a mean from {DIMMEST} to {BRIGHTEST} of white")
        if not _has(self.weights, "local"):
            raise InputError(f"--brightness: {self.name} sets its own; use compact, or weights trained from it")

    @property
    def sha256(self) -> str | None:
        return None if self.weights is None else hashlib.sha256(self.weights).hexdigest()

    def identity(self) -> dict[str, Any]:
        merging = {} if self.denoise == "off" else {"temporal": self.denoise}
        chosen = {} if self.brightness is None else {"brightness": self.brightness}
        return {"enhance": 1, "model": self.sha256 or self.name} | merging | chosen | self.sensor.said()

    def develop(self, picture: Picture, others: StreamClues = tuple) -> Developed:
        return self.sensor.develop(picture, others)

    def network(self) -> "Network":
        """The torch module that maps frames and their exposures to frames."""
        from .. import weights
        from .compact import Compact
        from .resem import ResEM
        from .tonemap import ToneMap
        from .two_stage import TwoStage

        if self.weights is not None:
            architectures = {"compact": Compact, "two-stage": TwoStage, "resem": ResEM}
            network = weights.load(self.weights, self.name, "enhancer", architectures)
            if isinstance(network, Compact):
                network.aim = Aim(self.brightness)
            return network
        if self.name != "tone-map":
            raise InputError(f"{self.name}: this model is not a network; choose {', '.join(SHIPPED)} or tone-map")
        return ToneMap()

    def load(self, device: str, *, threads: int, frames: int) -> Engine:
        if self.name == "clahe":
            from .clahe import Clahe

            return Clahe()
        from .engine import TorchEngine

        return TorchEngine(self.network(), device, threads=threads, frames=frames)


def _has(weights: bytes | None, part: str) -> bool:
    try:
        return weights is not None and read_header(weights)["arguments"][part]
    except (KeyError, TypeError, ValueError):  # loading the weights names any fault
        return False


def with_weights(name: str, weights: bytes | None, temporal: Denoise) -> Model:
    """Only a model that was trained on merged frames gets them unasked."""
    return Model(name, weights, "off" if temporal == "auto" and not _has(weights, "merges") else temporal)


def find_model(model: PathLike, temporal: Denoise = "auto") -> Model:
    """A model by its name, or from a weights file."""
    if temporal not in get_args(Denoise):
        raise InputError(f"temporal {temporal!r}: unknown; choose {', '.join(get_args(Denoise))}")
    model = _ALIASES.get(model.lower(), model) if isinstance(model, str) else model
    return with_weights(*find_weights(model, __package__ or "", SHIPPED, WEIGHTLESS), temporal)
