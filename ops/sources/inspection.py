"""A recording described: what its streams hold, how their clocks behave, and what is damaged."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..enhance.exposure import MEAN, strength
from ..errors import BadFrameError
from ..frame import Frame
from ..options import SensorOptions
from ..sensor.develop import develop
from ..threads import Threads
from .geometry import Calibration
from .recording import Packet, Reader, Stream, Survey

_GAP = 1.75  # times the usual interval: one dropped frame counts, jitter does not


@dataclass(frozen=True)
class Clock:
    """How regular a stream's timestamps are."""

    start_ns: int
    seconds: float
    rate_hz: float | None
    gaps: int
    longest_gap_s: float
    reversals: int
    repeats: int
    skew_s: float | None  # the median of record time less capture time
    drift_s: float | None  # how much that changed from the first tenth to the last


@dataclass(frozen=True)
class Brightness:
    """Mean luminance of the sampled frames, from 0 to 1."""

    least: float
    median: float
    most: float
    dark_share: float  # of frames that enhancement would change


@dataclass
class StreamReport:
    """What `inspect` says of a stream."""

    name: str
    camera: bool
    frames: int
    sampled: int
    encodings: list[str]
    sizes: list[tuple[int, int]]
    clock: Clock | None
    brightness: Brightness | None
    calibration: Calibration | None
    bad_frames: dict[str, str]


@dataclass(frozen=True)
class TrajectoryReport:
    """What `inspect` says of a trajectory."""

    name: str
    body: str
    poses: int
    seconds: float
    metres: float


@dataclass
class RecordingReport:
    """What `inspect` says of a recording."""

    name: str
    kind: str
    bytes: int
    streams: list[StreamReport] = field(default_factory=list)
    trajectories: list[TrajectoryReport] = field(default_factory=list)
    other_topics: dict[str, int] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)


def clock(frames: list[Frame]) -> Clock | None:
    if not frames or frames[0].time is None:
        return None
    times = np.array([frame.time for frame in frames], np.int64)
    steps = np.diff(times) / 1e9
    usual = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0
    gaps = steps[steps > _GAP * usual]
    skew = drift = None
    if frames[0].record_time is not None:
        lags, tenth = (np.array([frame.record_time for frame in frames]) - times) / 1e9, max(1, len(frames) // 10)
        skew, drift = float(np.median(lags)), float(np.median(lags[-tenth:]) - np.median(lags[:tenth]))
    return Clock(
        start_ns=int(times.min()),
        seconds=float(np.ptp(times) / 1e9),
        rate_hz=1 / usual if usual else None,
        gaps=len(gaps),
        longest_gap_s=float(gaps.max(initial=0)),
        reversals=int((steps < 0).sum()),
        repeats=int((steps == 0).sum()),
        skew_s=skew,
        drift_s=drift,
    )


def _look(reader: Reader, packet: Packet, camera: bool) -> tuple[tuple[str, int, int], np.ndarray | None] | str:
    try:
        picture = reader.decode(packet)
    except BadFrameError as error:
        return str(error)
    height, width = picture.pixels.shape[:2]
    return (picture.encoding, width, height), develop(picture, SensorOptions()).exposure if camera else None


def describe_stream(survey: Survey, stream: Stream, sample: int, threads: Threads) -> StreamReport:
    frames = survey.frames(stream.name)
    bad = {frame.name: survey.flawed[frame.name] for frame in frames if frame.name in survey.flawed}
    forms, exposures, sampled = Counter(stream.forms), [], 0
    packets = survey.sample([stream.name], sample or len(frames), threads)
    for frame, seen in threads.compute(lambda p: (p.frame, _look(survey.reader, p, stream.camera)), packets):
        sampled += 1
        if isinstance(seen, str):
            bad[frame.name if frame else ""] = seen
        else:
            forms[seen[0]] += stream.size is None
            exposures += [] if seen[1] is None else [seen[1]]
    brightness = None
    if exposures:
        levels = np.quantile([exposure[MEAN] for exposure in exposures], [0, 0.5, 1]).tolist()
        brightness = Brightness(*levels, dark_share=float(np.mean([strength(e) > 0 for e in exposures])))
    encodings = list(dict.fromkeys(form[0] for form, count in forms.most_common() if count))
    sizes = list(dict.fromkeys(form[1:] for form, count in forms.most_common() if count and form[1]))
    return StreamReport(
        stream.name,
        stream.camera,
        len(frames),
        sampled,
        encodings,
        sizes,
        clock(frames),
        brightness,
        stream.calibration,
        bad,
    )


def describe_trajectories(survey: Survey) -> list[TrajectoryReport]:
    return [
        TrajectoryReport(
            name,
            path.body,
            poses=len(path.times),
            seconds=float(np.ptp(path.times) / 1e9),
            metres=float(np.linalg.norm(np.diff(path.poses[:, :3], axis=0), axis=1).sum()),
        )
        for name, path in survey.trajectories.items()
        if len(path.times)
    ]
