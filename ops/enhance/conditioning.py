"""A frame's exposure as the input of a perceptron."""

import torch
from torch import Tensor, nn

from .exposure import COLOUR, LOG_MEAN, MEAN, NOISE, QUANTILES

FEATURES = 18


def describe(exposure: Tensor) -> Tensor:
    """(N, FEATURES) features of about unit scale: the level, and the rest relative to it."""
    mean = exposure[:, MEAN, None] + 1e-6
    return torch.cat(
        [
            mean.clamp_min(1 / 255).log() + 3,
            (exposure[:, LOG_MEAN, None] / (mean + 1e-3)).clamp_min(0.05).log() * 2,
            (exposure[:, NOISE, None] / mean).clamp(0.02, 2).log() + 2,
            (exposure[:, COLOUR] / mean).clamp(0.2, 5).log() * 3,
            (exposure[:, QUANTILES] / mean + 0.05).log(),
        ],
        dim=1,
    )


def perceptron(hidden: int, outputs: int, inputs: int = FEATURES) -> nn.Sequential:
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), last)
