"""Where each frame stands in its traversal: one camera's run through a recording, or one folder's stills."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .recording import Recording, Survey
from .selection import choose_trajectory

_NEAR = 500_000_000  # nanoseconds from a known pose, beyond which a frame has none


class FrameRef(NamedTuple):
    """Which frame this is, and when and where it was taken."""

    source: str  # the recording's address; for stills, the folder that was named
    name: str
    stream: str
    time: int | None
    pose: list[float] | None  # x, y, z, qx, qy, qz, qw: the camera's if it can be told, else the body's
    file: str
    traversal: str
    number: int  # within the traversal


def natural(name: str) -> list[str | int]:
    """A key that puts frame2 before frame10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", name))]


def _poses(survey: Survey, stream: str, wanted: str | None, where: str) -> dict[str, list[float]]:
    frames = [frame for frame in survey.frames(stream) if frame.time is not None]
    if not frames or (body := choose_trajectory(survey, wanted, where)) is None or not len(body.times):
        return {}
    from .poses import carried, interpolate

    mount = survey.streams[stream].mounts.get(body.body)
    times = np.array([frame.time for frame in frames])
    poses = interpolate(body if mount is None else carried(body, mount, stream), times).tolist()
    known = np.searchsorted(body.times, times + _NEAR, "right") > np.searchsorted(body.times, times - _NEAR)
    return {frame.name: pose for frame, pose, near in zip(frames, poses, known, strict=True) if near}


def spots(recording: Recording, survey: Survey, chosen: Collection[str], poses: str | None) -> dict[str, FrameRef]:
    """The chosen streams' frames, by name."""
    source, root = str(recording.root / recording.name), str(recording.root)
    placed = {name: pose for stream in chosen for name, pose in _poses(survey, stream, poses, source).items()}
    traversals = defaultdict(list)
    for block in survey.blocks:
        for frame in block.frames:
            if frame.stream in chosen:
                file = f"{root}/{block.file.name}"
                folder = posixpath.dirname(file if frame.name == block.file.name else f"{file}/{frame.name}")
                traversal = folder if frame.time is None else f"{source}:{frame.stream}"
                traversals[traversal].append(FrameRef(source, *frame[:3], placed.get(frame.name), file, traversal, 0))
    found = {}
    for members in traversals.values():
        if members[0].time is None:
            members.sort(key=lambda member: natural(member.name))
        found |= {member.name: member._replace(number=number) for number, member in enumerate(members)}
    return found
