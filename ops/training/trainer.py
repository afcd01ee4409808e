"""The optimisation loop that every recipe shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn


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
