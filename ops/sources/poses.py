"""Arithmetic on trajectories."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp

from .geometry import Trajectory


def to_matrices(poses: np.ndarray) -> np.ndarray:
    """(N, 7) to (N, 4, 4)."""
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(poses[:, 3:]).as_matrix(), poses[:, :3]
    return matrices


def from_matrices(matrices: np.ndarray) -> np.ndarray:
    """(N, 3 or 4, 4) to (N, 7)."""
    return np.hstack([matrices[:, :3, 3], Rotation.from_matrix(matrices[:, :3, :3]).as_quat()])


def tidy(times: np.ndarray, poses: np.ndarray, body: str) -> Trajectory:
    """In order of time, without repeated stamps or the NaN and zero rotations that trackers write when lost."""
    valid = (np.abs(poses) < 1e12).all(axis=1) & (np.abs(poses[:, 3:]) > 1e-6).any(axis=1)
    times, first = np.unique(times[valid], return_index=True)
    return Trajectory(times, poses[valid][first], body)


def interpolate(trajectory: Trajectory, times: np.ndarray) -> np.ndarray:
    """(N, 7) poses at these times. Beyond either end, the end's pose."""
    if len(trajectory.times) == 1:
        return np.repeat(trajectory.poses, len(times), axis=0)
    known = (trajectory.times - trajectory.times[0]).astype(float)
    wanted = np.clip((times - trajectory.times[0]).astype(float), 0, known[-1])
    positions = [np.interp(wanted, known, trajectory.poses[:, axis]) for axis in range(3)]
    return np.column_stack([*positions, Slerp(known, Rotation.from_quat(trajectory.poses[:, 3:]))(wanted).as_quat()])


def carried(trajectory: Trajectory, mount: np.ndarray, name: str) -> Trajectory:
    """The trajectory of something fixed to the body. `mount` takes its coordinates to the body's."""
    if np.array_equal(mount, np.eye(4)):
        return Trajectory(trajectory.times, trajectory.poses, name)
    return Trajectory(trajectory.times, from_matrices(to_matrices(trajectory.poses) @ mount), name)


def associate(times: ArrayLike, other_times: ArrayLike, tolerance: int = 20_000_000) -> list[tuple[int, int]]:
    """Pairs of indices into two sorted arrays of nanoseconds: the closest first, and no index twice."""
    first, second = np.asarray(times, np.int64), np.asarray(other_times, np.int64)
    if not (len(first) and len(second)):
        return []
    after = np.searchsorted(second, first)
    ones = np.tile(np.arange(len(first)), 2)
    others = np.concatenate([after - 1, after]).clip(0, len(second) - 1)
    distances = np.abs(first[ones] - second[others])
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for index in np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= tolerance)]:
        one, other = int(ones[index]), int(others[index])
        if one not in pairs and other not in taken:
            pairs[one] = other
            taken.add(other)
    return sorted(pairs.items())
