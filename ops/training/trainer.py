"""The optimisation loop that every recipe shares."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..weights import read_header


@dataclass(frozen=True)
class Phase:
    """Some steps of AdamW on one part of a model. `loss` draws its own batch."""

    name: str
    part: nn.Module
    loss: Callable[[], Tensor]
    steps: int
    learning_rate: float
    weight_decay: float = 1e-4


def optimise(phase: Phase, on_step: Callable[[float], None]) -> float:
    """Run a phase with warm-up and cosine decay; return the mean loss of its last tenth."""
    parameters = list(phase.part.parameters())
    optimiser = torch.optim.AdamW(parameters, betas=(0.9, 0.99), weight_decay=phase.weight_decay, fused=True)
    losses = []
    for step in range(phase.steps):
        warm_up = min(1, (step + 1) / (0.02 * phase.steps))
        decay = (1 + math.cos(math.pi * step / phase.steps)) / 2
        optimiser.param_groups[0]["lr"] = phase.learning_rate * warm_up * decay
        optimiser.zero_grad()
        loss = phase.loss()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 0.5)
        optimiser.step()
        losses.append(loss.item())
        on_step(losses[-1])
    last = losses[len(losses) * 9 // 10 :]
    return sum(last) / len(last)


@dataclass(frozen=True)
class Course:
    """One training, whatever the recipe. After each step, `on_step` gets the total number."""

    recipe: str
    steps: int
    seed: int
    device: str
    on_step: Callable[[int], None]
    started: float = field(default_factory=time.monotonic)

    def run(self, phases: Sequence[Phase], photographs: Sequence[np.ndarray], start: bytes | None) -> dict[str, Any]:
        """Returns the provenance that goes into the weights' header."""
        total = sum(phase.steps for phase in phases)
        losses = {phase.name: round(optimise(phase, lambda _: self.on_step(total)), 5) for phase in phases}
        digest = hashlib.sha256()
        for photograph in photographs:
            digest.update(photograph.tobytes())
        training = {
            "recipe": self.recipe,
            "steps": self.steps,
            "seed": self.seed,
            "photographs": len(photographs),
            "photographs_sha256": digest.hexdigest(),
            "losses": losses,
            "device": self.device,
            "threads": torch.get_num_threads(),
            "torch": torch.__version__,
            "seconds": round(time.monotonic() - self.started),
        }
        if start:
            training["start"] = {"sha256": hashlib.sha256(start).hexdigest(), **read_header(start)["training"]}
        return training
