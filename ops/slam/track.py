"""Poses as SLAM programs write them, and how much of a sequence they cover."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import RecordingError
from ..sources.datasets.kitti import read_poses
from ..sources.geometry import Trajectory
from ..sources.text import Table

_IDENTITY = np.array([0, 0, 0, 0, 0, 0, 1])


@dataclass(frozen=True)
class Track:
    """Like a Trajectory, but in evo's terms: float seconds, with any repeated stamps kept."""

    times: np.ndarray  # (N,), in order
    poses: np.ndarray  # (N, 7): x, y, z, qx, qy, qz, qw
    stamped: bool = True  # False if the times are only row numbers

    @classmethod
    def of(cls, trajectory: Trajectory) -> Self:
        return cls(trajectory.times / 1e9, trajectory.poses)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0), np.empty((0, 7)))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.times[rows], self.poses[rows], self.stamped)

    def as_tum(self) -> bytes:
        rows = (
            f"{time:.6f} " + " ".join(f"{value:.9g}" for value in pose)
            for time, pose in zip(self.times, self.poses, strict=True)
        )
        return "".join(f"{row}\n" for row in rows).encode()


def parse_track(table: Table) -> Track:
    """TUM, KITTI or EuRoC text, told apart by its columns."""
    if not len(rows := table.matrix()):
        return Track.empty()
    width, opening = rows.shape[1], table.text[:2000].lower()
    if width == 12:
        return Track(np.arange(len(rows), dtype=float), read_poses(table), stamped=False)
    if (
        width == 17
        or (width >= 8 and re.search(r"q\w*w\b.*q\w*x\b", opening))
        or (width == 8 and "," in opening and rows[0, 0] > 1e15)
    ):
        times, poses = rows[:, 0], rows[:, [1, 2, 3, 5, 6, 7, 4]]
        times = times / 1e9 if width == 17 or "q_rs" in opening or times[0] > 1e15 else times
    elif width == 8:
        times, poses = rows[:, 0], rows[:, 1:]
    else:
        raise RecordingError(
            f"{table.file}: rows of {width} numbers; a trajectory has 8 (TUM), 12 (KITTI) or 17 (EuRoC)"
        )
    valid = np.isfinite(times) & (np.abs(poses) < 1e12).all(axis=1) & (np.abs(poses[:, 3:]) > 1e-6).any(axis=1)
    order = np.flatnonzero(valid)[np.argsort(times[valid], kind="stable")]
    return Track(times[order], poses[order])


def split_maps(track: Track) -> list[Track]:
    """A system that starts a new map jumps back to the origin. The largest comes first."""
    if len(track) < 3:
        return [track]
    at_origin = np.abs(np.abs(track.poses) - _IDENTITY).max(axis=1) < 1e-5
    moves, waits = np.linalg.norm(np.diff(track.poses[:, :3], axis=0), axis=1), np.diff(track.times)
    broken = (moves > 5 * np.median(moves)) | (waits > 1.5 * np.median(waits)) | (waits == 0)
    starts = np.flatnonzero(at_origin[1:] & ~at_origin[:-1] & broken) + 1
    maps = [track[rows] for rows in np.split(np.arange(len(track)), starts)]
    return sorted(maps, key=lambda part: -len(np.unique(part.times)))


def without_repeats(track: Track, truth: Track | None) -> Track:
    """Lost frames are often saved as the last pose again. A robot that truly stood still keeps its poses."""
    track = track[np.unique(track.times, return_index=True)[1]]
    repeats = np.concatenate([[False], (track.poses[1:] == track.poses[:-1]).all(axis=1)])[: len(track)]
    if truth is not None and len(truth) and repeats.any():
        firsts = np.flatnonzero(~repeats)
        lasts = np.append(firsts[1:], len(track)) - 1
        before, after = (
            truth.poses[np.searchsorted(truth.times, track.times[rows]).clip(0, len(truth) - 1)]
            for rows in (firsts, lasts)
        )
        turned = np.minimum(*(np.linalg.norm(before[:, 3:] + sign * after[:, 3:], axis=1) for sign in (1, -1)))
        moved = (np.linalg.norm(before[:, :3] - after[:, :3], axis=1) > 0.01) | (turned > 0.01)  # 1 cm, or 1°
        repeats &= np.repeat(moved, lasts - firsts + 1)
    return track[~repeats]


def spans(times: np.ndarray) -> np.ndarray:
    """(K, 2) stretches of time without a long gap: five usual intervals, from half a second to three.

    Keyframes come at no usual interval, so among them only three seconds is long.
    """
    if len(times) < 2:
        return np.empty((0, 2))
    short, usual, long = np.quantile(steps := np.diff(times), [0.25, 0.5, 0.75])
    gaps = np.flatnonzero(steps > (3 if long > 1.5 * short else np.clip(5 * usual, 0.5, 3)))
    return np.column_stack([times[[0, *(gaps + 1)]], times[[*gaps, -1]]])


def within(times: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Which times lie in one of these stretches."""
    return np.searchsorted((stretches + np.array([-1e-4, 1e-4])).ravel(), times) % 2 == 1


def coverage_by_time(times: np.ndarray, start: float, stop: float) -> float:
    return float(np.diff(spans(times).clip(start, stop)).sum() / (stop - start)) if stop > start else 0.0


def nearest(times: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each time, the index of the closest in a sorted array."""
    return np.searchsorted((among[1:] + among[:-1]) / 2, times)


def coverage_by_frames(times: np.ndarray, frames: np.ndarray) -> float:
    closest = nearest(times, frames)
    return len(np.unique(closest[np.abs(frames[closest] - times) <= 0.02])) / len(np.unique(frames))


def is_sparse(track: Track, frames: np.ndarray) -> bool:
    """Whether poses were saved for keyframes only: most are not for consecutive frames."""
    return len(track) > 1 and bool(np.median(np.diff(track.times)) > 1.5 * np.median(np.diff(frames)))
