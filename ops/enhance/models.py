"""The enhancement models by name. Naming one imports no torch; loading it does."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..codecs.picture import Picture
from ..errors import InputError
from ..named_weights import find_weights, read_header
from ..options import Denoise, EnhancerOptions, SensorOptions
from ..sensor.develop import Developed, develop
from ..sensor.levels import StreamClues
from ..storage import PathLike
from ..treatment import Engine
from .brightness import Aim

if TYPE_CHECKING:
    from .network import Network

# Raise this whenever the same input, weights and settings would give other pixels.
ALGORITHM_VERSION = 2
_ALIASES = {"fast": "compact"}  # the quickest network that denoises
WEIGHTLESS = ("tone-map", "clahe")
SHIPPED = ("compact", "two-stage", "resem")


@dataclass(frozen=True)
class Model:
    """A model with its weights in hand, so that every worker runs the very bytes that were hashed."""

    name: str
    weights: bytes | None = field(default=None, repr=False)
    denoise: Denoise = "off"
    brightness: float | None = None
    sensor: SensorOptions = field(default_factory=SensorOptions)
    lossless = False
    temporal = True
    wants_depth = False
    algorithm = ALGORITHM_VERSION

    @property
    def sha256(self) -> str | None:
        return None if self.weights is None else hashlib.sha256(self.weights).hexdigest()

    def identity(self) -> dict[str, Any]:
        merging = {} if self.denoise == "off" else {"temporal": self.denoise}
        chosen = {} if self.brightness is None else {"brightness": self.brightness}
        return (
            {"enhance": 1, "model": self.sha256 or self.name}
            | merging
            | chosen
            | self.sensor.model_dump(exclude_defaults=True)
        )

    def develop(self, picture: Picture, others: StreamClues = tuple) -> Developed:
        return develop(picture, self.sensor, others)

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


def with_weights(name: str, weights: bytes | None, options: EnhancerOptions | None = None) -> Model:
    """Only a model that was trained on merged frames gets them unasked."""
    options = options or EnhancerOptions()
    if options.brightness and not _has(weights, "local"):
        raise InputError(f"--brightness: {name} sets its own; use today's compact, or weights trained from it")
    denoise = "off" if options.temporal == "auto" and not _has(weights, "merges") else options.temporal
    return Model(name, weights, denoise, options.brightness, options.part(SensorOptions))


def find_model(model: PathLike, options: EnhancerOptions | None = None) -> Model:
    """A model by its name, or from a weights file."""
    model = _ALIASES.get(model.lower(), model) if isinstance(model, str) else model
    return with_weights(*find_weights(model, __package__ or "", SHIPPED, WEIGHTLESS), options)
