"""The first stage: adaptive tone mapping, eqs 2–4 of the two-stage paper."""

import torch
from torch import Tensor

from .exposure import LOG_MEAN, LUMA, PEAK, STEP
from .network import Network


def luminance(frames: Tensor) -> Tensor:
    """(N, H, W, 3) to (N, H, W, 1). A grey frame is its own luminance."""
    if frames.shape[-1] == 1:
        return frames
    return frames[..., 0:1] * LUMA[0] + frames[..., 1:2] * LUMA[1] + frames[..., 2:3] * LUMA[2]


def tone_gain(luma: Tensor, log_mean: Tensor, white: Tensor) -> Tensor:
    """L_g / L_w: what eq. 2 multiplies each pixel by."""
    relative = (luma / log_mean).clamp_min(1e-3)  # keeps the limit at black finite
    return torch.log(relative + 1) / (relative * (log_mean * torch.log1p(white / log_mean)))  # eq. 3


class ToneMap(Network):
    """Stage one alone. It has no weights and does not denoise."""

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        stats = exposure[:, None, None, :, None]
        white = torch.maximum(stats[..., PEAK, :], stats[..., STEP, :])
        return frames * tone_gain(luminance(frames), stats[..., LOG_MEAN, :], white)
