"""The compact two-stage model: a lift fitted to the frame's exposure, then a small U-net."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .brightness import Aim
from .conditioning import FEATURES, describe
from .curve import Curve
from .exposure import FRAMES, IN_LEVELS, MEAN, STEP, strength
from .lift import NOISE_FEATURES, REACH, Lift, Tone
from .network import Network
from .refiner import Refiner
from .tiles import MARGIN

_DARKEST = 0.012  # mean luminance, in training


def _into_trained_range(exposure: Tensor) -> tuple[Tensor, Tensor]:
    """16 bits can hold a good picture far below what 8 can. Gives a gain for such frames, and their exposure then."""
    gain = (_DARKEST / exposure[:, MEAN, None].clamp_min(1e-6)).minimum(1 / 255 / exposure[:, STEP, None]).clamp_min(1)
    scaled = exposure.clone()
    scaled[:, IN_LEVELS] = (exposure[:, IN_LEVELS] * gain).clamp_max(1)
    return gain.view(-1, 1, 1, 1), scaled


class Compact(Network):
    """The default model. Weights say which parts they have, and those that are trained today have both.

    One that `merges` has been trained on averages of several frames too. One that is `local` has the lift
    for stage one, and takes a brightness; the others have a single curve.
    """

    def __init__(self, widths: tuple[int, ...] = (16, 32, 48), merges: bool = False, local: bool = False) -> None:
        super().__init__(widths=list(widths), merges=merges, local=local)
        self._merges, self.margin, self.aim = merges, MARGIN + REACH * local, Aim()
        self.curve = Lift() if local else Curve()
        self.refiner = Refiner(widths, FEATURES + merges + NOISE_FEATURES * local)

    def upgraded(self) -> "Compact":
        """A model with both parts. It keeps this one's refiner, which does not yet heed any new inputs."""
        if self.arguments["local"]:
            return self
        model, state = Compact(tuple(self.refiner.widths), merges=True, local=True), self.refiner.state_dict()
        name = "modulation.0.weight"
        state[name] = functional.pad(state[name], (0, FEATURES + 1 + NOISE_FEATURES - state[name].shape[1]))
        model.refiner.load_state_dict(state)
        return model

    def strength(self, exposure: np.ndarray) -> float:
        return self.aim.strength(exposure) if self.arguments["local"] else strength(exposure, by_peak=self._merges)

    def features(self, exposure: Tensor, tone: Tone | None = None) -> Tensor:
        """What the refiner is told."""
        merged = [exposure[:, FRAMES, None].log()] if self._merges else []
        return torch.cat([describe(exposure), *merged, *([tone.noise(exposure)] if tone else [])], dim=1)

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        # Only the refiner may run in half precision: stage one multiplies rounding by up to 200.
        with torch.autocast(frames.device.type, enabled=False):
            if isinstance(self.curve, Lift):
                gain, exposure = _into_trained_range(exposure)
                tone = self.curve(exposure, self.aim.mean(exposure))
                toned, features = tone.applied((frames * gain).clamp_max_(1)), self.features(exposure, tone)
            else:
                toned, features = self.curve(frames, exposure), self.features(exposure)
        return self.refiner(toned, features)
