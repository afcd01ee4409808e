"""Stage one of compact weights in format 1: one tone curve for the whole frame."""

import torch
from torch import Tensor, nn

from .conditioning import describe, perceptron
from .exposure import CEILING, LOG_MEAN, MEAN, STEP
from .tonemap import in_bands, luminance, tone_gain


class Curve(nn.Module):
    """Eqs 2–4, mixed with a curve per channel, in proportions learned from the exposure."""

    def __init__(self) -> None:
        super().__init__()
        self.settings = perceptron(64, 9)

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        raw = self.settings(describe(exposure))[:, None, None, :]
        toned, lifted, bend, saturation, black, knee, balance = raw.split([1, 1, 1, 1, 1, 1, 3], dim=-1)
        stats = exposure[:, None, None, :, None]
        mean = torch.maximum(stats[..., MEAN, :], stats[..., STEP, :])
        bend = torch.exp(bend.clamp(-3, 2) + 1)

        toned, lifted = 0.35 * toned.exp(), 0.25 * lifted.exp() / torch.log1p(bend)
        saturation, black = 0.4 + 0.8 * saturation.sigmoid(), 0.15 * (black - 1).sigmoid()
        balance, knee = torch.exp(0.3 * (balance - balance.mean(-1, keepdim=True))), 0.45 + 0.45 * knee.sigmoid()

        def mapped(band: Tensor) -> Tensor:
            # The ceiling stands in for eq. 3's maximum, which one lamp would own.
            gain = tone_gain(luminance(band), stats[..., LOG_MEAN, :], stats[..., CEILING, :])
            out = torch.addcmul(torch.log(band * (bend / mean) + 1) * lifted, band, gain * toned)
            if band.shape[-1] == 3:
                out = torch.lerp(luminance(out), out, saturation) * balance
            out = (out + black).clamp_min(0)
            over = (out - knee).clamp_min(0)  # above the knee, highlights roll off towards white and never clip
            return out - over * over / (over + (1 - knee))

        return in_bands(mapped, frames)
