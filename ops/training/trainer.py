"""The optimisation loop that every recipe shares. It can be killed at any moment, and carries on."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from ..storage import Location
from .checkpoint import Checkpoint, Position, Stateful

SAVE_SECONDS = 60.0


@dataclass(frozen=True)
class Phase:
    """Some steps on one part of a model: by default AdamW, with warm-up and cosine decay. `loss` draws its batch."""

    name: str
    part: nn.Module
    loss: Callable[[], Tensor]
    steps: int
    learning_rate: float
    weight_decay: float = 1e-4
    plain_adam: bool = False  # unclipped and at a constant rate, as the first paper has it, until the last third
    helpers: Sequence[Stateful] = ()  # whatever else learns along with it, such as a discriminator

    def optimiser(self) -> torch.optim.Optimizer:
        kind, betas = (torch.optim.Adam, (0.9, 0.999)) if self.plain_adam else (torch.optim.AdamW, (0.9, 0.99))
        return kind(self.part.parameters(), self.learning_rate, betas, weight_decay=self.weight_decay, fused=True)

    def _rate(self, number: int) -> float:
        if self.plain_adam:  # at full rate, an adversary keeps the brightness and colour swinging
            return self.learning_rate * min(1, 3 * (1 - number / self.steps))
        warm_up = min(1, (number + 1) / (0.02 * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * number / self.steps)) / 2

    def step(self, optimiser: torch.optim.Optimizer, number: int) -> float:
        optimiser.zero_grad()
        loss = self.loss()
        loss.backward()
        optimiser.param_groups[0]["lr"] = self._rate(number)
        if not self.plain_adam:
            nn.utils.clip_grad_norm_(self.part.parameters(), 0.5)
        optimiser.step()
        return loss.item()


@dataclass
class Trainer:
    """Recipes draw all their randomness from `rng`, so that a checkpoint holds it."""

    seed: int
    device: str = "cpu"
    checkpoint: Location | None = None
    on_progress: Callable[[str, int, int], None] = lambda *_: None
    on_save: Callable[[int], None] = lambda _step: None
    resumed_at: int = 0
    rng: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        torch.manual_seed(self.seed)
        self.rng = np.random.default_rng(self.seed)

    def run(self, phases: Sequence[Phase]) -> dict[str, float]:
        """Returns each phase's mean loss over its last tenth."""
        torch.set_flush_denormal(True)  # weight decay drives unused weights there, where a CPU is far slower
        optimisers = [phase.optimiser() for phase in phases]
        learners = [*optimisers, *(one for phase in phases for one in (phase.part, *phase.helpers))]
        saved = self.checkpoint and Checkpoint(self.checkpoint, learners, self.rng)
        done, losses = saved.restore() if saved else Position(0, {})
        self.resumed_at, total, before, last_saved = done, sum(phase.steps for phase in phases), 0, time.monotonic()
        for phase, optimiser in zip(phases, optimisers, strict=True):
            for number in range(done - before, phase.steps):
                loss, first_counted = phase.step(optimiser, number), phase.steps * 9 // 10
                if number >= first_counted:
                    losses[phase.name] = losses.get(phase.name, 0) + loss / (phase.steps - first_counted)
                done += 1
                if done == total or time.monotonic() > last_saved + SAVE_SECONDS:
                    if saved:
                        saved.save(Position(done, losses))
                    self.on_save(done)
                    last_saved = time.monotonic()
                self.on_progress("steps", done, total)
            before += phase.steps
        return {phase.name: round(losses[phase.name], 5) for phase in phases}
