"""What every enhancing network has in common."""

from typing import Any

import numpy as np
from torch import nn

from .exposure import strength
from .tiles import MARGIN


class Network(nn.Module):
    """Frames (N, H, W, 1 or 3) in 0–1 and their exposure vectors in; enhanced frames out."""

    margin = MARGIN  # pixels: more than any output pixel can see

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.arguments = arguments  # that build it again

    def strength(self, exposure: np.ndarray) -> float:
        """How much of its result a frame gets, from 0 to 1."""
        return strength(exposure)
