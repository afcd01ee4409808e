"""Simulating a frame costs more than learning from a crop of it, so each is drawn from many times."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from .darkness import Example

_FIRST = 8  # examples to draw the first batch from


class ExamplePool(nn.Module):
    """The latest `size` examples, with `renewal` new ones for each draw.

    Each is made from its number alone, and a checkpoint holds the count, so a resumed training draws the same ones.
    """

    draws: torch.Tensor

    def __init__(
        self, make: Callable[[np.random.Generator], Example], rng: np.random.Generator, size: int, renewal: float
    ) -> None:
        super().__init__()
        self.register_buffer("draws", torch.zeros((), dtype=torch.long))
        seed = int(rng.integers(1 << 62))
        self._example = lru_cache(size + size // 4)(lambda number: make(np.random.default_rng([seed, number])))
        self._rng, self._size, self._renewal = rng, size, renewal

    def draw(self, count: int) -> list[Example]:
        made = _FIRST + int(int(self.draws) * self._renewal)
        self.draws += 1
        return [self._example(number) for number in self._rng.integers(max(0, made - self._size), made, count).tolist()]
