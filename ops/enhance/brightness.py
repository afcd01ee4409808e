"""How bright a frame comes out. As the light fades, the mean that is aimed at moves smoothly, and little."""

from typing import Any, NamedTuple

import numpy as np

from .exposure import DULL_ALLOWANCE, HIGH, LIT, MEAN, NOISE, PEAK, is_blank

Values = Any  # numpy's arrays or torch's tensors: the formulas serve both

_EVEN, _NIGHT, _DEEP_NIGHT = 0.415, 0.34, 0.285  # the means that scenes far below the lit level get
_NOISY = 0.1  # the share by which the aim is lowered for a frame that is mostly noise
_FADE_IN = 0.02  # how far below the lit level the model's result fully replaces the frame
_LIT_SHARE = 0.8  # of a chosen brightness, from which a frame is left as it is


def _rising(values: Values, low: float, high: float) -> Values:
    share = ((values - low) / (high - low)).clip(0, 1)
    return share * share * (3 - 2 * share)


def evenness(exposure: Values) -> Values:
    """0 for pools of light in the dark, and 1 for a scene that is evenly lit, however dimly."""
    return _rising(exposure[..., MEAN] / (exposure[..., HIGH] + 1e-4), 0.3, 0.6)


class Aim(NamedTuple):
    """The mean luminance that frames are lifted to: `brightness`, or else one that suits the scene."""

    brightness: float | None = None

    def _levels(self, exposure: Values) -> tuple[Values, Values]:
        """The mean from which a frame counts as lit, and the one that it gets once it is far darker."""
        if self.brightness:
            return _LIT_SHARE * self.brightness, self.brightness
        even, clipped = evenness(exposure), _rising(exposure[..., PEAK], 0.8, 0.95)
        # The less light a night scene has, the more of it is noise alone.
        night = _DEEP_NIGHT + (_NIGHT - _DEEP_NIGHT) * _rising(exposure[..., MEAN], 0.02, 0.12)
        noisy = _rising(exposure[..., NOISE] / (exposure[..., MEAN] + 1e-6), 0.12, 0.5)
        aim = _EVEN * (1 - _NOISY * noisy)
        return LIT + DULL_ALLOWANCE * even * (1 - clipped), night + (aim - night) * even

    def mean(self, exposure: Values) -> Values:
        lit, dark = self._levels(exposure)
        return dark + (lit - dark) * _rising((exposure[..., MEAN] / lit) ** 0.5, 0.55, 1)

    def strength(self, exposure: np.ndarray) -> float:
        return 0.0 if is_blank(exposure) else float(_rising(self._levels(exposure)[0] - exposure[MEAN], 0, _FADE_IN))
