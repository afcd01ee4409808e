"""Which of a recording's streams a SLAM engine sees, and through what lens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..errors import BadFrameError, RecordingError
from ..options import SlamSensor
from ..sources.geometry import Calibration
from ..sources.recording import Stream, Survey
from ..sources.selection import names
from ..threads import Threads


@dataclass(frozen=True)
class View:
    """One stream as the engine sees it, with the turn that rectifies it."""

    stream: str
    lens: Calibration
    turn: np.ndarray | None = None  # 3×3, from the camera's coordinates to the engine's, if images are resampled

    def maps(self, onto: Calibration, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray] | None:
        if self.turn is None:
            return None
        make = cv2.fisheye.initUndistortRectifyMap if self.lens.model == "equidistant" else cv2.initUndistortRectifyMap
        return make(self.lens.matrix(), _coefficients(self.lens), self.turn, onto.matrix(), size, cv2.CV_32FC1)


@dataclass(frozen=True)
class Rig:
    """The camera, its depth or stereo partner, and the lens that the engine is told of."""

    sensor: SlamSensor
    camera: View
    partner: View | None  # the right camera, or depth
    lens: Calibration  # as the engine sees it: rectified for stereo, with the baseline
    size: tuple[int, int]
    deep: bool  # whether frames have more than 8 bits


def _coefficients(lens: Calibration) -> np.ndarray:
    return np.array((lens.distortion or (0, 0, 0, 0))[: 4 if lens.model == "equidistant" else None], float)


def cameras_of(survey: Survey, topic: str | None, where: object) -> list[Stream]:
    """The chosen camera, and its stereo partner if it has one."""
    cameras = sorted((s for s in survey.streams.values() if s.camera and s.rig), key=lambda stream: stream.name)
    choices = ", ".join(camera.name for camera in cameras)
    if not cameras:
        raise RecordingError(f"{where}: no camera here has timestamps; name a sequence, a log or a video")
    first = next((camera for camera in cameras if topic is None or names(topic, camera.name)), None)
    if first is None or (topic is None and len({camera.rig for camera in cameras}) > 1 and cameras[0].rig != "grey"):
        raise RecordingError(
            f"{where}: {f'no camera {topic}' if topic else 'several cameras'}; choose with --topic from {choices}"
        )
    return [first, *(camera for camera in cameras if camera.rig == first.rig and camera is not first)]


def _rectified(first: Stream, second: Stream, size: tuple[int, int], where: object) -> tuple[View, View, Calibration]:
    if not (first.calibration and second.calibration):
        raise RecordingError(f"{where}: {second.name} has no calibration; add it, or use --sensor mono")
    lenses = first.calibration, second.calibration
    if (lenses[0].baseline or lenses[1].baseline) and not (lenses[0].distortion or lenses[1].distortion):
        left, right = sorted([View(first.name, lenses[0]), View(second.name, lenses[1])], key=lambda v: v.lens.baseline)
        return left, right, replace(left.lens, baseline=right.lens.baseline)
    if (body := next((body for body in first.mounts if body in second.mounts), None)) is None:
        raise RecordingError(
            f"{where}: nothing says where {second.name} is from {first.name}; add it, or use --sensor mono"
        )
    onto_second = np.linalg.inv(second.mounts[body]) @ first.mounts[body]
    if not abs(onto_second[0, 3]) > max(1e-6, abs(onto_second[1, 3])):
        raise RecordingError(f"{where}: {first.name} and {second.name} are not side by side; use --sensor mono")
    if onto_second[0, 3] > 0:
        return _rectified(second, first, size, where)
    pair = (lenses[0].matrix(), _coefficients(lenses[0]), lenses[1].matrix(), _coefficients(lenses[1]))
    placed = (size, onto_second[:3, :3].copy(), onto_second[:3, 3:].copy())
    try:
        if lenses[0].model == "equidistant":
            turn, other_turn, _, p, *_ = cv2.fisheye.stereoRectify(*pair, *placed, cv2.CALIB_ZERO_DISPARITY)
        else:
            turn, other_turn, _, p, *_ = cv2.stereoRectify(*pair, *placed, alpha=0)
    except cv2.error as error:
        raise RecordingError(
            f"{where}: {first.name} and {second.name} cannot be rectified; check their calibration"
        ) from error
    (fx, _, cx, shift), (_, fy, cy, _), _ = p.tolist()
    lens = Calibration(fx, fy, cx, cy, baseline=-shift / fx)
    return View(first.name, lenses[0], turn), View(second.name, lenses[1], other_turn), lens


def _first_picture(survey: Survey, camera: Stream, threads: Threads, where: object) -> np.ndarray:
    problem = ""
    for packet in survey.sample([camera.name], 3, threads):
        try:
            return survey.reader.decode(packet).pixels
        except BadFrameError as error:
            problem = str(error)
    raise RecordingError(f"{where}: the frames of {camera.name} cannot be read ({problem}); see `tapetum inspect`")


def find_rig(
    survey: Survey,
    threads: Threads,
    *,
    where: object,
    sensor: SlamSensor | None = None,
    topic: str | None = None,
    calibration: Sequence[float] = (),
) -> Rig:
    """Without a `sensor`: RGB-D if there is depth, else stereo if there is a pair, else mono."""
    camera, *partners = cameras_of(survey, topic, where)
    given = Calibration(*calibration[:4], tuple(calibration[4:])) if calibration else None  # pyright: ignore
    if (lens := given or camera.calibration) is None:
        raise RecordingError(f"{where}: {camera.name} has no calibration; give --calibration FX FY CX CY")
    pixels = _first_picture(survey, camera, threads, where)
    size, deep = (pixels.shape[1], pixels.shape[0]), pixels.itemsize > 1
    others = [stream for stream in survey.streams.values() if not stream.camera]
    depth = survey.depth_of(camera, others) if sensor in (None, "rgbd") else None
    sensor = sensor or ("rgbd" if depth else "stereo" if partners else "mono")
    if not {"rgbd": depth, "stereo": partners, "mono": camera}[sensor]:
        lacking = "depth" if sensor == "rgbd" else "stereo partner"
        raise RecordingError(f"{where}: {camera.name} has no {lacking}; choose another --sensor")
    if sensor == "stereo":
        return Rig(sensor, *_rectified(replace(camera, calibration=lens), partners[0], size, where), size, deep)
    # The engines model five radial-tangential coefficients; any other lens is undistorted for them.
    turn = np.eye(3) if lens.distortion and (lens.model != "radtan" or any(lens.distortion[5:])) else None
    seen = Calibration(lens.fx, lens.fy, lens.cx, lens.cy, lens.distortion[:5] if turn is None else ())
    return Rig(sensor, View(camera.name, lens, turn), View(depth.name, lens, turn) if depth else None, seen, size, deep)
