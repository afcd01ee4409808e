"""Stage one of the compact model: a lift that is strong in the dark and leaves lit parts their contrast and colour."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .brightness import evenness
from .conditioning import FEATURES, describe, perceptron
from .exposure import CRUSHED, GRAIN, HIGH, LEVELS, MEAN, MEDIAN, NOISE, QUANTILES, STEP
from .tonemap import in_bands, luminance

NOISE_FEATURES = 9
REACH = 32  # pixels: more than the light at one spot is estimated from
_CELL, _WINDOW = 4, 5  # it is estimated on cells of so many pixels a side, in windows of so many cells
_KNEE = 0.65  # above this share of the way to white, the lift rolls off
_MOST_NIGHT_GAIN = 18  # at black
_DIM, _WELL_LIT = 0.15, 0.31  # the light between which a part's own contrast is given back
_STEP = 0.42  # a change in the light across a window, as a share of it, that is an edge and not texture
_TEXTURE_GAIN = 1.7  # times the lift's own
_MOST_KEPT = 0.7  # of the saturation that the curve would take from lit parts
# The share of a frame that each quantile stands for.
_SHARES = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, 1]).tolist()


class Tone(NamedTuple):
    """One rising curve for each frame. Its fields are (N, 1, 1, 1), and `balance` is (N, 1, 1, 3)."""

    black: Tensor
    near: Tensor  # where the first of its two hyperbolas is half-way up
    far: Tensor
    near_height: Tensor
    far_height: Tensor
    offset: Tensor  # gives back what a camera crushed to black
    saturation: Tensor  # 0 leaves it to the curve, which lowers it; 1 keeps it
    balance: Tensor

    def rise(self, values: Tensor) -> Tensor:
        """The share of the way to white. It goes on below black, so that noise there still averages to black."""
        above = values - self.black
        size = above.abs()
        slope = torch.addcdiv(self.near_height / (size + self.near), self.far_height, size + self.far)
        return torch.addcmul(self.offset, above, slope)

    def lift(self, values: Tensor) -> Tensor:
        """What the curve adds. White stays white."""
        rise = self.rise(values)
        over = (rise - _KNEE).clamp_min(0)
        rise = torch.addcdiv(rise, over * over, over + (1 - _KNEE), value=-1)
        return torch.addcmul(rise, rise, values, value=-1)

    def mapped(self, frames: Tensor) -> Tensor:
        """The curve lifts a pixel's highest and lowest channel. The third keeps its place between, and so the hue."""
        if frames.shape[-1] == 1:
            return frames + self.lift(frames)
        balanced = frames * self.balance
        blue, green, red = balanced.split(1, -1)
        low, high = blue.minimum(green).minimum(red), blue.maximum(green).maximum(red)
        top, lit = self.lift(high), (high * 1.5 - 0.15).clamp(0, _MOST_KEPT)
        # The lowest channel may rise in proportion instead, which keeps the saturation. In lit parts it mostly does.
        kept = torch.addcmul(self.saturation, lit, 1 - self.saturation)
        bottom = torch.lerp(self.lift(low), top * (low + 1e-3) / (high + 1e-3), kept)
        return torch.addcmul(frames + bottom, balanced - low, (top - bottom) / (high - low + 1e-6))

    def _kept_contrast(self, frames: Tensor) -> Tensor:
        """What to add so that lit parts lose no contrast: their texture gets a gain by the light around it.

        Against halos, a step between two broad areas gets none, and what is darker than its surroundings little.
        """

        def blurred(values: Tensor) -> Tensor:
            return functional.avg_pool2d(values, _WINDOW, 1, _WINDOW // 2, count_include_pad=False)

        def highest(values: Tensor) -> Tensor:
            values = functional.pad(values, [_WINDOW // 2] * 4, mode="replicate")
            for axis in (2, 3):  # on one channel, this is several times as fast as max_pool2d
                values = reduce(torch.maximum, values.unfold(axis, _WINDOW, 1).unbind(-1))
            return values

        def enlarged(values: Tensor) -> Tensor:
            return functional.interpolate(values, scale_factor=_CELL, mode="bilinear")[..., :height, :width]

        _, height, width, _ = frames.shape
        luma = luminance(frames).squeeze(-1).unsqueeze(1)
        light = blurred(functional.avg_pool2d(luma, _CELL, ceil_mode=True))
        broad = blurred(light)
        steepness = ((highest(broad) + highest(-broad)) / (_STEP * (broad + 0.05))).square()
        lit = ((light - _DIM) / (_WELL_LIT - _DIM)).clamp(0, 1)
        lift = self.lift(light)
        curve_slope = (self.lift(light + 0.02) - lift) / 0.02
        gain = (_TEXTURE_GAIN * lift / (light + 0.02) - curve_slope).clamp_min(0) * lit / (1 + steepness.square())
        texture = functional.leaky_relu(luma - enlarged(light), 0.25)
        return (texture * enlarged(gain)).squeeze(1).unsqueeze(-1)

    def applied(self, frames: Tensor) -> Tensor:
        return in_bands(lambda band, contrast: self.mapped(band) + contrast, frames, self._kept_contrast(frames))

    def noise(self, exposure: Tensor) -> Tensor:
        """(N, NOISE_FEATURES): how much this curve amplifies, and how strong the frame's noise then is."""
        levels = exposure[:, None, None, [QUANTILES.start + 2, MEDIAN, HIGH]]
        lift = self.lift(levels)
        gains = ((self.lift(levels + 0.004) - lift) / 0.004 + 1).clamp_min(0.1).flatten(1)
        grain = exposure[:, GRAIN] * gains[:, 1:2]
        crushed = exposure[:, CRUSHED, None].sqrt() * 2
        return torch.cat([gains.log() - 1.5, (grain + 2e-3).log() + 3.5, lift.flatten(1)[:, :2] * 4, crushed], dim=1)


class Lift(nn.Module):
    """A perceptron shapes the curve from the exposure. Its height is then solved for, to give the mean aimed at."""

    def __init__(self) -> None:
        super().__init__()
        self.settings = perceptron(64, 9, FEATURES + 1)

    def forward(self, exposure: Tensor, aim: Tensor) -> Tone:
        crushed = (exposure[:, CRUSHED, None] + 0.01).log() * 0.5 + 1.5
        settings = self.settings(torch.cat([describe(exposure), crushed], dim=1))[:, None, None]
        black, near, far, mix, offset, saturation, balance = settings.split([1, 1, 1, 1, 1, 1, 3], dim=-1)
        mean = torch.maximum(exposure[:, MEAN], exposure[:, STEP]).view(-1, 1, 1, 1)
        quantiles, mix = exposure[:, None, None, QUANTILES], (mix - 0.7).sigmoid()
        # Noise that is clipped at black raises the darkest blocks too.
        floor = (quantiles[..., :1] - 0.8 * exposure[:, NOISE].view(-1, 1, 1, 1)).clamp_min(0)
        shape = Tone(
            black=floor * (black - 1).sigmoid(),
            near=mean * (near.clamp(-3, 3) - 0.7).exp(),
            far=mean * (far.clamp(-3, 3) + 1.2).exp(),
            near_height=mix,
            far_height=1 - mix,
            offset=0.15 * (offset - 2).sigmoid(),
            saturation=0.7 * saturation.tanh(),
            balance=(0.3 * (balance - balance.mean(-1, keepdim=True))).exp(),
        )
        reached = ((1 - quantiles) * shape.rise(quantiles) * exposure.new_tensor(_SHARES)).sum(-1, keepdim=True)
        height = (aim.view(-1, 1, 1, 1) - mean).clamp_min(0) / reached.clamp_min(1e-3)
        # What lies between pools of light is mostly noise and codec blocks. In an even scene it is the picture.
        calm = height.minimum(_MOST_NIGHT_GAIN / (mix / shape.near + (1 - mix) / shape.far))
        height = torch.lerp(calm, height, evenness(exposure).view(-1, 1, 1, 1))
        return shape._replace(near_height=height * mix, far_height=height * (1 - mix), offset=height * shape.offset)
