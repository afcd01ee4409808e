"""Whether enhancing helped real footage, which has no well-lit reference: the enhanced frame against the raw one.

Blurring raises the matches, and doing nothing keeps the detail and the black. The figures mean something only together.
"""

import cv2
import numpy as np

GAP_SECONDS = 0.2  # between frames that are matched: the very next one shares much of a frame's noise
_EXPOSED = 80, 220  # grey levels between which a part of the raw frame was well exposed
_FEWEST = 500  # such pixels, to judge detail by


def _blurred(grey: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma)


def tones(raw: np.ndarray, enhanced: np.ndarray) -> dict[str, float]:
    """Of two 8-bit grey frames.

    `black` is the level of the darkest 1%, and `shadows` the mean of what was the darkest quarter.
    `detail` is the fine contrast that is kept where the raw frame was well exposed, if it was anywhere.
    """
    light = _blurred(raw, 3)
    figures = {"black": np.quantile(enhanced, 0.01), "shadows": enhanced[light <= np.quantile(light, 0.25)].mean()}
    exposed = (light > _EXPOSED[0]) & (light < _EXPOSED[1])
    if exposed.sum() > _FEWEST and (before := np.abs(_blurred(raw, 0.7) - light)[exposed].sum()) > 1:
        figures["detail"] = np.abs(_blurred(enhanced, 0.7) - _blurred(enhanced, 3))[exposed].sum() / before
    return {name: float(value) for name, value in figures.items()}
