"""One training, from sources to a weights file. A course is small and picklable, so a Ray worker can take it."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from .. import weights
from ..device import choose_device
from ..errors import TapetumError
from ..keys import digest
from ..named_weights import read_header
from ..storage import Location
from .photographs import Footage
from .trainer import Phase, Trainer


class Lesson(NamedTuple):
    """A model set up to learn."""

    model: nn.Module
    arguments: dict[str, Any]  # that build it again
    phases: list[Phase]
    footage: Footage
    sample: Callable[[], bytes] | None = None  # a JPEG of how it is doing


class Trained(NamedTuple):
    """The result of a training."""

    weights: bytes
    skipped: int
    resumed_at: int
    checkpoint: Location


@dataclass(frozen=True, kw_only=True)
class Course(ABC):
    """A training that is ready to run."""

    recipe: str
    source: Location
    steps: int
    seed: int
    start: bytes | None  # the weights to fine-tune

    def settings(self) -> dict[str, Any]:
        """All that the result depends on, but for the images."""
        start = self.start and hashlib.sha256(self.start).hexdigest()
        return {"recipe": self.recipe, "steps": self.steps, "seed": self.seed, "start": start}

    @abstractmethod
    def prepare(self, trainer: Trainer) -> Lesson: ...

    def run(
        self, device: str, checkpoints: Location, samples: Location, progress: Callable[[str, int, int], None]
    ) -> Trained:
        """A checkpoint of the same settings and images is carried on from."""
        started, trainer = time.monotonic(), Trainer(self.seed, choose_device(device), on_progress=progress)
        model, arguments, phases, footage, sample = self.prepare(trainer)
        images = footage.sha256()
        trainer.checkpoint = checkpoints / f"{digest(sorted(self.settings().items()), images)}.safetensors"

        def show(step: int) -> None:
            if sample:
                (samples / f"{step:07}.jpg").write(sample())

        trainer.on_save = show
        losses = trainer.run(phases)
        if not np.isfinite(list(losses.values())).all():
            trainer.checkpoint.delete()
            raise TapetumError(f"{self.source}: training diverged; try another --seed, or a lower --learning-rate")
        training = self.settings() | {
            "start": self.start and {"sha256": self.settings()["start"], **read_header(self.start)["training"]},
            "photographs": len(footage.lit),
            "dark_frames": len(footage.dark),
            "photographs_sha256": images,
            "losses": losses,
            "device": trainer.device,
            "threads": torch.get_num_threads(),
            "torch": torch.__version__,
            "seconds": round(time.monotonic() - started),
        }
        data = weights.dump(model, self.recipe, arguments, training)
        return Trained(data, footage.skipped, trainer.resumed_at, trainer.checkpoint)
