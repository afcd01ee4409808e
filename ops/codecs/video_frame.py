"""Pixels out of a decoded video frame, and back."""

import av
import numpy as np
from av.video.reformatter import Interpolation

from ..errors import BadFrameError
from .picture import check_size, swap_red_blue

_LOSSLESS = {"gray": "gray", "gray16le": "gray16le", "rgb24": "bgr0", "rgb48le": "gbrp16le"}
_FLAGS = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class VideoPicture:
    """A decoded video frame."""

    def __init__(self, frame: av.VideoFrame) -> None:
        check_size(frame.width, frame.height)
        self.frame, self.encoding = frame, frame.format.name
        deep = frame.format.components[0].bits > 8
        grey = frame.format.name.startswith("gray")
        self._format = ("gray16le" if deep else "gray") if grey else "rgb48le" if deep else "rgb24"
        self.white = 65535 if deep and self.encoding != "gray16le" else None  # converting scales all others
        converted = frame.reformat(format=self._format, interpolation=_FLAGS, threads=1)
        self.pixels = swap_red_blue(np.ascontiguousarray(converted.to_ndarray()))

    def to_frame(self, pixels: np.ndarray, *, lossless: bool) -> av.VideoFrame:
        """In the original's pixel format, matrix and range; or, if lossless, in one that holds every value."""
        frame = av.VideoFrame.from_ndarray(swap_red_blue(pixels), self._format)
        if lossless:
            return frame.reformat(format=_LOSSLESS[self._format], threads=1)
        original = self.frame
        return frame.reformat(
            format=original.format.name,
            dst_colorspace=original.colorspace,
            dst_color_range=original.color_range,
            interpolation=_FLAGS,
            threads=1,
        )

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        raise BadFrameError("a video's frame has no bytes of its own")
