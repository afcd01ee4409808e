"""Bringing a frame to the size at which it is described."""

import cv2
import numpy as np

from ..enhance.exposure import measure, strength

SIZE = (392, 224)  # width and height, whatever the frame's shape
GRID = (16, 28)  # rows and columns of patches


def shrink(pixels: np.ndarray) -> np.ndarray:
    """(224, 392, 3) of 16 bits. A dark frame is widened first: its signal may be under one 8-bit step."""
    if pixels.itemsize == 1 and strength(measure(pixels)):
        pixels = pixels.astype(np.uint16) * 257
    larger = pixels.shape[0] >= SIZE[1] and pixels.shape[1] >= SIZE[0]
    small = cv2.resize(pixels, SIZE, interpolation=cv2.INTER_AREA if larger else cv2.INTER_LINEAR)
    small = small if small.itemsize == 2 else small.astype(np.uint16) * 257
    return small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2BGR)
