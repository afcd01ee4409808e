"""The compact two-stage model: a tone curve fitted to the frame's exposure, then a small U-net."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .exposure import CEILING, COLOUR, FRAMES, LOG_MEAN, MEAN, NOISE, QUANTILES, STEP
from .network import Network
from .tonemap import luminance, tone_gain

_FEATURES = 18
_BAND = 1 << 17  # values of a frame that are mapped at once on a CPU, so that they stay in its cache


def describe(exposure: Tensor) -> Tensor:
    """(N, _FEATURES) features of about unit scale: the level, and the rest relative to it."""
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


def perceptron(hidden: int, outputs: int, inputs: int = _FEATURES) -> nn.Sequential:
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), last)


class Curve(nn.Module):
    """Stage one: eqs 2–4, mixed with a curve per channel, in proportions learned from the exposure.

    It is the same rising curve at every pixel, so it draws no halos and moves no edges.
    """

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
            band = band.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)  # planes broadcast faster than triples
            # The ceiling stands in for eq. 3's maximum, which one lamp would own.
            gain = tone_gain(luminance(band), stats[..., LOG_MEAN, :], stats[..., CEILING, :])
            out = torch.addcmul(torch.log(band * (bend / mean) + 1) * lifted, band, gain * toned)
            if band.shape[-1] == 3:
                out = torch.lerp(luminance(out), out, saturation) * balance
            out = (out + black).clamp_min(0)
            over = (out - knee).clamp_min(0)  # above the knee, highlights roll off towards white and never clip
            return out - over * over / (over + (1 - knee))

        if frames.is_cuda or torch.is_grad_enabled():
            return mapped(frames).contiguous()
        result, rows = torch.empty_like(frames), max(1, _BAND * frames.shape[1] // frames.numel())
        for band, target in zip(frames.split(rows, dim=1), result.split(rows, dim=1), strict=True):
            target.copy_(mapped(band))
        return result


class Refiner(nn.Module):
    """Stage two: removes the noise that the curve amplified. It works at half size and below."""

    STRIDE = 8

    def __init__(self, widths: tuple[int, ...], merges: bool) -> None:
        super().__init__()
        top, middle, bottom = widths

        def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, stride, padding=1)

        self.widths = [top, middle, bottom]
        self._merges = merges
        self.modulation = perceptron(32, 2 * sum(widths), _FEATURES + merges)
        self.enter = nn.Conv2d(3, top, 4, stride=2, padding=1)
        self.down1, self.encode = conv(top, middle, 2), conv(middle, middle)
        self.down2 = conv(middle, bottom, 2)
        self.core1, self.core2 = conv(bottom, bottom), conv(bottom, bottom)
        self.up2, self.decode2 = nn.ConvTranspose2d(bottom, middle, 2, 2), conv(middle, middle)
        self.up1, self.decode1 = nn.ConvTranspose2d(middle, top, 2, 2), conv(top, top)
        self.leave = conv(top, 12)
        nn.init.zeros_(self.leave.weight)

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        _, height, width, channels = frames.shape
        features = describe(exposure)
        if self._merges:
            features = torch.cat([features, exposure[:, FRAMES, None].log()], dim=1)
        gains, biases = self.modulation(features)[:, :, None, None].chunk(2, dim=1)
        gains, biases = (gains + 1).split(self.widths, dim=1), biases.split(self.widths, dim=1)

        def modulated(features: Tensor, level: int) -> Tensor:
            return torch.addcmul(biases[level], features, gains[level]).relu_()

        x = frames.sub(0.5).mul_(4).expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)  # channels-last
        if height % self.STRIDE or width % self.STRIDE:
            x = functional.pad(x, (0, -width % self.STRIDE, 0, -height % self.STRIDE), mode="replicate")
        top = modulated(self.enter(x), 0)
        middle = self.encode(modulated(self.down1(top), 1)).relu_()
        bottom = modulated(self.down2(middle), 2)
        bottom = self.core2(self.core1(bottom).relu_()).add_(bottom).relu_()
        middle = self.decode2(self.up2(bottom).add_(middle)).relu_()
        decoded = self.decode1(self.up1(middle).add_(top)).relu_().add(top)
        residual = self._sub_pixel(decoded)[:, :height, :width]
        return torch.add(frames, residual if channels == 3 else residual.mean(-1, keepdim=True), alpha=0.25)

    def _sub_pixel(self, features: Tensor) -> Tensor:
        """`pixel_shuffle(leave(features))` as (N, H, W, 3). With the filters in that order, it is a plain copy."""
        weight, bias = (t.unflatten(0, (3, 4)).transpose(0, 1).flatten(0, 1) for t in self.leave.parameters())
        cells = functional.conv2d(features, weight, bias, padding=1).permute(0, 2, 3, 1)
        count, rows, columns, _ = cells.shape
        return cells.unflatten(3, (2, 6)).transpose(2, 3).reshape(count, 2 * rows, 2 * columns, 3)


class Compact(Network):
    """One that `merges` has been trained on averages of several frames too, and on dull frames."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 48), merges: bool = False) -> None:
        super().__init__(widths=list(widths), merges=merges)
        self.by_peak = merges
        self.curve = Curve()
        self.refiner = Refiner(widths, merges)

    def merging(self) -> "Compact":
        """This model, with an input for the number of frames merged that it does not yet heed."""
        model, state = Compact(tuple(self.refiner.widths), merges=True), self.state_dict()
        first = state[name := "refiner.modulation.0.weight"]
        model.load_state_dict(state | {name: functional.pad(first, (0, _FEATURES + 1 - first.shape[1]))})
        return model

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        # Only the refiner may run in half precision: the curve multiplies rounding by up to 200.
        with torch.autocast(frames.device.type, enabled=False):
            toned = self.curve(frames, exposure)
        return self.refiner(toned, exposure)
