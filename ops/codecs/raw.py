"""Uncompressed camera encodings, by their ROS names."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import BadFrameError
from .picture import join_alpha, split_alpha, swap_red_blue

DEPTH = {"16uc1": "u2", "32fc1": "f4", "16sc1": "i2", "32sc1": "i4", "64fc1": "f8"}
_ALIASES = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "yuv422": "uyvy", "yuv422_yuy2": "yuyv"}
_YUV = {
    "uyvy": (cv2.COLOR_YUV2BGR_UYVY, cv2.COLOR_BGR2YUV_UYVY),
    "yuyv": (cv2.COLOR_YUV2BGR_YUY2, cv2.COLOR_BGR2YUV_YUY2),
}
_CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}


@dataclass(frozen=True)
class RawEncoding:
    """Converts between an array as a camera stores it and grey or B, G, R pixels."""

    order: str  # "mono", "rgb", "bgra", "uyvy", or a Bayer pattern such as "rggb"
    kind: str  # numpy's code, without byte order

    @classmethod
    def named(cls, encoding: str) -> "RawEncoding":
        name = _ALIASES.get(encoding.lower(), encoding.lower())
        if name in DEPTH:
            return cls("mono", DEPTH[name])
        if name in _YUV:
            return cls(name, "u1")
        if match := re.fullmatch(r"(?:(mono|rgba?|bgra?)|bayer_(rggb|bggr|gbrg|grbg))(8|16)", name):
            return cls(match[1] or match[2], "u1" if match[3] == "8" else "u2")
        raise BadFrameError(f"the encoding {encoding!r} is not supported; docs/sources.md lists those that are")

    @property
    def channels(self) -> int:
        return 2 if self.order in _YUV else _CHANNELS.get(self.order, 1)

    def to_pixels(self, stored: np.ndarray) -> np.ndarray:
        if self.order in _CHANNELS:
            return split_alpha(swap_red_blue(stored) if self.order.startswith("rgb") else stored)[0]
        if self.order in _YUV:
            if stored.shape[1] % 2:
                raise BadFrameError(f"a YUV 4:2:2 image cannot be {stored.shape[1]} pixels wide")
            return cv2.cvtColor(stored, _YUV[self.order][0])
        # OpenCV copies a mosaic's border from the row within; mirroring by one cell gives it real values.
        padded = cv2.copyMakeBorder(stored, 2, 2, 2, 2, cv2.BORDER_REFLECT_101)
        return np.ascontiguousarray(
            cv2.cvtColor(padded, getattr(cv2, f"COLOR_Bayer{self.order.upper()}2BGR"))[2:-2, 2:-2]
        )

    def from_pixels(self, pixels: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """Like `stored`, whose alpha is kept, with these pixels."""
        if self.order in _CHANNELS:
            ordered = swap_red_blue(pixels) if self.order.startswith("rgb") else pixels
            return join_alpha(ordered, stored[..., 3] if self.channels == 4 else None).reshape(stored.shape)
        if self.order in _YUV:
            return cv2.cvtColor(pixels, _YUV[self.order][1])
        mosaic = np.empty(pixels.shape[:2], pixels.dtype)
        for cell, colour in enumerate(self.order):
            mosaic[cell // 2 :: 2, cell % 2 :: 2] = pixels[cell // 2 :: 2, cell % 2 :: 2, "bgr".index(colour)]
        return mosaic.reshape(stored.shape)
