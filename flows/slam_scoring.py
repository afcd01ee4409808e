"""`tapetum slam score`."""

from dataclasses import dataclass, replace

import numpy as np

from ..ops.errors import InputError
from ..ops.slam.rig import cameras_of
from ..ops.slam.score import MAX_DIFFERENCE, Alignment, Score, check_clocks, score
from ..ops.slam.sequence import camera_truth, survey_one
from ..ops.slam.track import Track, is_sparse, parse_track
from ..ops.sources import FORMATS
from ..ops.sources.selection import choose_trajectory
from ..ops.sources.text import Table
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores


@dataclass(frozen=True)
class TrajectoryScore(Score):
    """What `slam score` measured."""

    alignment: Alignment = "se3"
    notes: tuple[str, ...] = ()


def _read(
    path: Location, poses: str | None, topic: str | None, notes: list[str], *, truth: bool
) -> tuple[Track | None, np.ndarray | None]:
    """A file's, log's or sequence's trajectory; and for ground truth with a camera, its frames' times."""
    if path.stat() and not path.name.lower().endswith(FORMATS["logs.recording"]):
        return parse_track(Table.read(path)), None
    with Threads(usable_cores()) as threads:
        survey, _ = survey_one(path, threads, poses=True)
    track = frames = None
    if truth and (topic or any(stream.camera and stream.rig for stream in survey.streams.values())):
        camera = cameras_of(survey, topic, path)[0]
        track = camera_truth(survey, camera, poses, path)
        frames = np.unique([frame.time or 0 for frame in survey.frames(camera.name)]) / 1e9
    elif trajectory := choose_trajectory(survey, poses, path):
        track = Track.of(trajectory)
    notes += survey.notes + survey.damage
    return track, frames


def slam_score(
    reference: PathLike,
    estimate: PathLike,
    *,
    align: Alignment = "se3",
    reference_poses: str | None = None,
    estimate_poses: str | None = None,
    topic: str | None = None,
    max_difference: float = MAX_DIFFERENCE,
) -> TrajectoryScore:
    """ATE, RPE and coverage. A sequence or log as the reference gives its camera's ground truth and frames."""
    if align not in ("se3", "sim3") or not max_difference >= 0:
        raise InputError("--align is se3 or sim3, and --max-difference a number of seconds")
    paths, notes = (locate(reference), locate(estimate)), list[str]()
    truth, frames = _read(paths[0], reference_poses, topic, notes, truth=True)
    found, _ = _read(paths[1], estimate_poses, None, notes, truth=False)
    if found is None or not (truth or frames is not None):
        raise InputError(f"{paths[found is None]}: no poses here; name a trajectory, or a log that holds one")

    if frames is not None and not found.stamped and len(found) <= len(frames):
        found = replace(found, times=frames[: len(found)], stamped=True)
    if truth and len(found) and truth.stamped != found.stamped:
        raise InputError(
            f"{paths[truth.stamped]}: KITTI poses have no times to match by; name the sequence as the reference"
        )
    if not found.stamped and len(found) != len(truth or ()):
        notes.append(f"{paths[1]}: KITTI poses are matched row by row from the first, and the row counts differ")
    check_clocks(truth.times if truth else np.asarray(frames), found.times, paths)

    keyframes = frames is not None and is_sparse(found, frames)
    result, _ = score(truth, found, align, frames=frames, keyframes=keyframes, tolerance=max_difference)
    if truth and len(found) > 2 and not result.matched:
        raise InputError(
            f"{paths[1]}: no pose is within {max_difference} s of one in {paths[0]}; raise --max-difference"
        )
    return TrajectoryScore(**vars(result), alignment=align, notes=tuple(notes))
