"""Exposure in a sequence: smoothed over time, and shared by the cameras of a stereo rig."""

from collections.abc import Sequence

import numpy as np

from .exposure import CEILING, MEDIAN, PEAK, STEP

WINDOW = 500_000_000  # nanoseconds each side
_TOLERANCE = 0.5  # in log median luminance
_FLOOR = 0.255  # code values; it keeps black out of the logarithms


def smooth(time: int, own: np.ndarray, neighbours: Sequence[tuple[str, int, np.ndarray]]) -> np.ndarray:
    """The exposure for the frame at `time`, from the (stream, time, exposure) of its rig's frames near it.

    Neighbours count less the further off they are, and the more their median differs. A lamp does not
    move the median, so it is averaged away; a light switched on does, so it is followed at once.
    Nothing depends on which camera the frame is from, so a stereo pair gets one answer.
    """
    if own[PEAK] == 0:
        return own
    floor = _FLOOR * own[STEP]
    streams = np.array([stream for stream, _, _ in neighbours])
    offsets = np.array([at - time for _, at, _ in neighbours]) / WINDOW
    logs = np.log(np.array([exposure for _, _, exposure in neighbours], np.float64) + floor)
    logs[:, PEAK] = np.minimum(logs[:, PEAK], logs[:, CEILING])
    means, shares = [], []
    for stream in np.unique(streams):
        values, offset = logs[streams == stream], offsets[streams == stream]
        unlike = (values[:, MEDIAN] - values[np.abs(offset).argmin(), MEDIAN]) / _TOLERANCE
        nearness = np.cos(offset * np.pi / 2) ** 2 + 1e-9
        means.append(np.average(values, axis=0, weights=nearness * np.exp(-(unlike**2))))
        shares.append(nearness.max())
    return np.maximum(np.exp(np.average(means, axis=0, weights=shares)) - floor, 0).astype(np.float32)
