"""A decoded frame."""

from typing import Protocol

import cv2
import numpy as np

from ..errors import BadFrameError

MAX_PIXELS = 100_000_000


class Picture(Protocol):
    """Pixels that remember the form they came in."""

    pixels: np.ndarray  # (H, W) grey or (H, W, 3) in B, G, R order; uint8 or uint16
    encoding: str
    white: int | None  # the highest value that its sensor gives, if the file says

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        """The original with these pixels in it, and all else (alpha, metadata, header) as it was."""
        ...


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadFrameError(f"{width}×{height} is past the limit of {MAX_PIXELS // 10**6} megapixels; split it")
    if width * height == 0:
        raise BadFrameError(f"the image is {width}×{height}: it has no pixels")


def swap_red_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)


def split_alpha(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or colour pixels, and the alpha plane if there is one."""
    if channels.ndim == 2 or channels.shape[2] == 3:
        return channels, None
    colour = channels[..., :3] if channels.shape[2] == 4 else channels[..., 0]
    return np.ascontiguousarray(colour), None if channels.shape[2] == 1 else channels[..., -1]


def join_alpha(pixels: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    return pixels if alpha is None else np.dstack([pixels, alpha])
