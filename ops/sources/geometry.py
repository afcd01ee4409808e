"""Calibration and poses."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Calibration:
    """A pinhole camera, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # k1, k2, p1, p2[, k3] for "radtan"; k1–k4 for "equidistant"
    model: str = "radtan"
    baseline: float = 0  # metres from the left camera, for the right one of a rectified pair

    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])


@dataclass(frozen=True)
class Trajectory:
    """Poses of a body in the world."""

    times: np.ndarray  # (N,) int64 nanoseconds
    poses: np.ndarray  # (N, 7): x, y, z, qx, qy, qz, qw
    body: str = ""  # the coordinate frame that moves, where the source names it


def is_rigid(matrices: np.ndarray) -> bool:
    """Whether each (…, 3 or 4, 4) matrix is a turn and a shift, as far as a few printed digits can be."""
    if not (np.abs(matrices) < 1e12).all():
        return False
    turns = matrices[..., :3, :3]
    square = np.abs(turns @ turns.swapaxes(-1, -2) - np.eye(3)) < 0.1
    return bool(square.all() and (np.linalg.det(turns) > 0).all() and (matrices[..., 3:, :] == np.eye(4)[3]).all())
