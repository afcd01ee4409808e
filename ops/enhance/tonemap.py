"""The first stage: adaptive tone mapping, eqs 2–4 of the two-stage paper."""

from collections.abc import Callable

import torch
from torch import Tensor

from .exposure import LOG_MEAN, LUMA, PEAK, STEP
from .network import Network

_BAND = 1 << 17  # values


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


def in_bands(function: Callable[..., Tensor], frames: Tensor, *maps: Tensor) -> Tensor:
    """A function of each pixel, over (N, H, W, C) frames and maps. A CPU takes a few rows at a time, in its cache."""

    def planar(band: Tensor) -> Tensor:  # planes broadcast faster than triples
        return band.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)

    if frames.is_cuda or torch.is_grad_enabled():
        return function(planar(frames), *maps).contiguous()
    result, rows = torch.empty_like(frames), max(1, _BAND * frames.shape[1] // frames.numel())
    for target, band, *parts in zip(*(whole.split(rows, dim=1) for whole in (result, frames, *maps)), strict=True):
        target.copy_(function(planar(band), *parts))
    return result
