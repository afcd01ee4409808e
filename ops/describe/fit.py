"""What an index has fitted to its frames, and so the form in which it keeps them."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import safetensors.numpy

Form = Literal["tokens", "full", "final"]
"""A frame as weighted tokens; as their VLAD vector; as that vector projected."""

WIDEST = 1024  # numbers in a projected descriptor
YOUNG = 2048  # frames: centres fitted to this many are final, and a projection can be fitted
GROWN = 65_536  # frames: a projection fitted to this many is final


def form_for(fitted_frames: int) -> Form:
    """Frames are kept in the last form that no later fit will change, so a refit never needs their sources."""
    return "tokens" if fitted_frames < YOUNG else "full" if fitted_frames < GROWN else "final"


@dataclass(frozen=True, repr=False)
class Fit:
    """An index's vocabulary and projection."""

    centres: np.ndarray  # (centres, C)
    mean: np.ndarray | None = None  # of full vectors
    basis: np.ndarray | None = None  # (full width, WIDEST), in half precision

    @property
    def width(self) -> int:
        return max(self.centres.size, self.centres.shape[1]) if self.basis is None else self.basis.shape[1]

    def dump(self) -> bytes:
        arrays = {name: np.ascontiguousarray(array) for name, array in vars(self).items() if array is not None}
        return safetensors.numpy.save(arrays)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))
