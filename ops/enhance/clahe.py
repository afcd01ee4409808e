"""Contrast-limited adaptive histogram equalisation: the baseline that many SLAM front ends use."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..treatment import Subject
from .exposure import BLACK, strength


def _equalise(pixels: np.ndarray) -> np.ndarray:
    # OpenCV's limit is per bin. 16-bit frames mostly hold 8 to 12 bits, so their bins are fuller.
    clahe = cv2.createCLAHE(clipLimit=4 if pixels.itemsize == 1 else 256, tileGridSize=(8, 8))
    if pixels.ndim == 2:
        return clahe.apply(pixels)
    luma = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    gain = (clahe.apply(luma) + np.float32(1)) / (luma + np.float32(1))
    return cv2.multiply(pixels, cv2.merge([gain] * 3), dtype=cv2.CV_8U if pixels.itemsize == 1 else cv2.CV_16U)


class Clahe:
    """The engine of the `clahe` model."""

    device = "cpu"
    batch_pixels = 0

    def __call__(self, subjects: Sequence[Subject]) -> list[np.ndarray | None]:
        return [self._treat(subject) for subject in subjects]

    def _treat(self, subject: Subject) -> np.ndarray | None:
        if not (share := strength(subject.exposure)):
            return None
        pixels, black = subject.pixels, float(subject.exposure[BLACK])
        levelled = cv2.addWeighted(pixels, 1, pixels, 0, -black * np.iinfo(pixels.dtype).max)
        return cv2.addWeighted(_equalise(levelled), share, pixels, 1 - share, 0)
