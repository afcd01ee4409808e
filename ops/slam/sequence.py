"""A sequence as SLAM evaluation needs it: its rig, its frames' times, and where its camera truly was."""

from dataclasses import dataclass

import numpy as np

from ..errors import RecordingError
from ..keys import digest
from ..sources import open_source
from ..sources.poses import carried
from ..sources.recording import Stream, Survey
from ..sources.selection import choose_trajectory
from ..storage import Location
from ..threads import Threads
from .rig import Rig, find_rig
from .score import Alignment
from .stage import pair_frames
from .suite import SequenceSpec
from .track import Track


@dataclass(frozen=True)
class Sequence:
    """A recording that is ready for SLAM trials."""

    name: str
    location: Location
    version: str  # of the data set
    rig: Rig
    frames: np.ndarray  # seconds
    truth: Track | None
    notes: list[str]

    @property
    def alignment(self) -> Alignment:
        return "sim3" if self.rig.sensor == "mono" else "se3"

    @property
    def yardstick(self) -> str:
        """Trials can be compared only if this is the same."""
        truth = self.truth and np.round(self.truth.poses[:, :3], 5).tobytes()
        return digest(self.rig.sensor, self.frames.tobytes(), truth)[:16]


def survey_one(location: Location, threads: Threads, *, poses: bool) -> tuple[Survey, str]:
    """The survey of a source's only recording, and the source's version."""
    source = open_source(location)
    recordings = [recording for recording in source.recordings if recording.kind != "folder"] or source.recordings
    if len(recordings) > 1:
        listed = ", ".join(recording.name for recording in recordings[:5])
        raise RecordingError(f"{location}: {len(recordings)} recordings are here ({listed}); name each one")
    return recordings[0].survey(threads, poses=poses), source.version


def camera_truth(
    survey: Survey, camera: Stream, poses: str | None, where: object, turn: np.ndarray | None = None
) -> Track | None:
    """Ground truth moved from the body to the camera, and turned with it if its images are rectified."""
    if (body := choose_trajectory(survey, poses, where)) is None or not len(body.times):
        return None
    if (mount := camera.mounts.get(body.body)) is None:
        survey.notes.append(
            f"{where}: no extrinsics join the ground truth to the camera, so it is taken as the camera's"
        )
    onto_camera = np.eye(4)
    onto_camera[:3, :3] = np.eye(3) if turn is None else turn.T
    return Track.of(carried(body, (np.eye(4) if mount is None else mount) @ onto_camera, camera.name))


def open_sequence(spec: SequenceSpec, threads: Threads) -> Sequence:
    return as_sequence(spec, *survey_one(spec.location, threads, poses=True), threads)


def as_sequence(spec: SequenceSpec, survey: Survey, version: str, threads: Threads) -> Sequence:
    location = spec.location
    rig = find_rig(survey, threads, where=location, sensor=spec.sensor, topic=spec.topic, calibration=spec.calibration)
    frames = np.array([first.time for first, _ in pair_frames(survey, rig)], np.int64) / 1e9
    if len(frames) < 2:
        raise RecordingError(f"{location}: fewer than two usable frames for {rig.sensor}; see `tapetum inspect`")
    truth = camera_truth(survey, survey.streams[rig.camera.stream], spec.poses, location, rig.camera.turn)
    notes = [*survey.notes, *(f"{location}: {damage}" for damage in survey.damage)]
    return Sequence(spec.label, location, version, rig, frames, truth, notes)
