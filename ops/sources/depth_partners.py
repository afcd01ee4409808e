"""Which depth frame goes with each of a camera's."""

from bisect import bisect_left
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from .recording import Survey

_WIDEST = 320  # pixels; a shard's depth is all held at once


class DepthFrame(NamedTuple):
    """Where a depth image is stored."""

    name: str
    block: int
    metres: float  # per unit, if it is of integers

    def small(self, pixels: np.ndarray) -> np.ndarray:
        """In metres, with 0 where it is unknown."""
        scale = min(1, _WIDEST / max(pixels.shape))
        size = max(1, round(pixels.shape[1] * scale)), max(1, round(len(pixels) * scale))
        depth = cv2.resize(np.atleast_3d(pixels)[..., 0].astype(np.float32), size, interpolation=cv2.INTER_NEAREST)
        return np.nan_to_num(depth * (1 if pixels.dtype.kind == "f" else self.metres), posinf=0, neginf=0)


def depth_partners(survey: Survey, cameras: Collection[str]) -> dict[str, DepthFrame]:
    """By the name of a camera's frame: the nearest in time of the depth that is registered to it."""
    others, partners = [stream for stream in survey.streams.values() if not stream.camera], {}
    for camera in sorted(cameras):
        if survey.streams[camera].rig is None or not (stream := survey.depth_of(survey.streams[camera], others)):
            continue
        stored = sorted(
            (frame.time or 0, DepthFrame(frame.name, index, stream.metres))
            for index, block in enumerate(survey.blocks)
            for frame in block.frames
            if frame.stream == stream.name and block.file.version
        )
        times = [time for time, _ in stored]
        for frame in survey.frames(camera) if stored else ():
            time = frame.time or 0
            after = bisect_left(times, time)
            partners[frame.name] = min(stored[max(0, after - 1) : after + 1], key=lambda one: abs(one[0] - time))[1]
    return partners
