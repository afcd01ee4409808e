"""What every enhancing network has in common."""

from typing import Any

from torch import nn

from .tiles import MARGIN


class Network(nn.Module):
    """Frames (N, H, W, 1 or 3) in 0–1 and their exposure vectors in; enhanced frames out."""

    margin = MARGIN  # pixels: more than any output pixel can see
    by_peak = False  # see `strength`

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.arguments = arguments  # that build it again
