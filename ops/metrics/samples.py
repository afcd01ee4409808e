"""What a run notes of a few frames as they pass, for its report: brightness, ORB features and a picture."""

import threading
from collections.abc import Collection, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from ..frame import Frame
from ..sources.recording import Survey
from .features import Features, grey_bytes, orb, spread_orb, tracked_matches
from .night import GAP_SECONDS, tones

_POINTS = 48  # frames of a recording
_STUDIED_STILLS, _STUDIED_PAIRS = 3, 6  # at most
_SIDE, _PICTURE_SIDE = 800, 480  # pixels, at most


class Watch(NamedTuple):
    """What is to be noted of one frame."""

    log: str
    number: int  # within its stream
    study: bool = False  # whether to count its features and keep its picture
    partner: str | None = None  # a later frame, which it is matched with


class Sample(NamedTuple):
    """What was noted of one frame: a row of the `samples` table."""

    log: str
    stream: str
    name: str
    number: int
    time: int | None
    brightness_before: float
    brightness_after: float
    features_before: int | None = None  # in a sequence, only those matched in its partner
    features_after: int | None = None
    detail: float | None = None  # the share that is kept in lit parts
    picture: bytes | None = None  # a JPEG: before beside after


def choose_watched(log: str, survey: Survey, chosen: Collection[str]) -> dict[str, Watch]:
    """Evenly spread frames of the longest stream."""
    frames = max((survey.frames(stream) for stream in sorted(chosen)), key=len, default=[])
    watched = {frames[n].name: Watch(log, n) for n in range(0, len(frames), -(-len(frames) // _POINTS) or 1)}
    times = [frame.time for frame in frames if frame.time is not None]
    gap = 0
    if len(times) > 1:
        interval = max(1, float(np.median(np.diff(times))))
        gap = int(np.clip(round(GAP_SECONDS * 1e9 / interval), 1, max(1, len(frames) // 4)))
    count = min(_STUDIED_PAIRS, -(-len(frames) // 10)) if gap else min(_STUDIED_STILLS, -(-len(frames) // 20))
    for number in ((len(frames) - 1 - gap) * (2 * index + 1) // (2 * count) for index in range(count)):
        watched[frames[number].name] = Watch(log, number, True, frames[number + gap].name if gap else None)
    return watched


def brightness(pixels: np.ndarray) -> float:
    return float(pixels[::16, ::16].mean()) / np.iinfo(pixels.dtype).max


def _fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    height, width = (max(1, length * side // max(side, *pixels.shape[:2])) for length in pixels.shape[:2])
    small = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return small if small.itemsize == 1 else cv2.convertScaleAbs(small, alpha=1 / 257)


class Sampler:
    """One shard's. A frame whose partner is in another shard is not judged."""

    def __init__(self, watched: Mapping[str, Watch]) -> None:
        self._watched, self._partners = watched, {watch.partner for watch in watched.values()}
        self._features: dict[str, list[Features]] = {}
        self._samples: list[Sample] = []
        self._noting = threading.Lock()

    def note(self, frame: Frame, before: np.ndarray, after: np.ndarray) -> None:
        watch, studied = self._watched.get(frame.name), {}
        if frame.name in self._partners or (watch and watch.study):
            pair = [_fitted(pixels, _SIDE) for pixels in (before, after)]
            greys = [grey_bytes(np.atleast_3d(pixels)) for pixels in pair]
            still = watch and watch.study and not watch.partner
            self._features[frame.name] = [orb(grey[..., None]) if still else spread_orb(grey) for grey in greys]
            if watch and watch.study:
                sides = np.hstack([_fitted(pixels, _PICTURE_SIDE) for pixels in pair])
                picture = cv2.imencode(".jpg", sides, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
                studied = {"picture": picture, "detail": tones(*greys).get("detail")}
        if watch:
            place = watch.log, frame.stream, frame.name, watch.number, frame.time
            with self._noting:
                self._samples.append(Sample(*place, brightness(before), brightness(after), **studied))

    def _judged(self, sample: Sample) -> Sample:
        watch = self._watched[sample.name]
        if not watch.study or (watch.partner and watch.partner not in self._features):
            return sample
        own = self._features[sample.name]
        counts = (
            map(tracked_matches, own, self._features[watch.partner]) if watch.partner else (len(f.points) for f in own)
        )
        return sample._replace(**dict(zip(("features_before", "features_after"), counts, strict=True)))

    def samples(self) -> list[Sample]:
        return list(map(self._judged, self._samples))
