"""Every metric over a source's frames, alone or beside their references."""

import posixpath
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ..codecs.image_file import SUFFIXES, suffix
from ..errors import InputError
from ..sources import Source
from ..sources.traversals import FrameRef
from ..threads import Threads
from . import features
from .night import GAP_SECONDS, tones
from .niqe import Niqe

METRICS = ("fidelity", "niqe", "sift", "orb", "flicker", "night")
_MOST_HELD = 256  # frames' features, whatever the stamps claim
_MEANS = ("psnr", "ssim", "psnr_matched", "ssim_matched", "niqe", "orb_features", "brightness")
_MEANS += ("detail", "black", "shadows", "raw_matches", "enhanced_matches")
_SUMS = ("sift_points", "sift_reference_points", "sift_matches")
# Each rate's numerator and denominator, summed over the frames as in Table IV.
_RATES = {
    "match_rate": ("sift_matches", "sift_reference_points"),
    "orb_repeatability": ("orb_repeated", "orb_reference_features"),
    "orb_tracked": ("orb_matches", "orb_previous_features"),
    "matches_over_raw": ("enhanced_matches", "raw_matches"),
}
Figures = dict[str, float]
PairKey = tuple[str, str]


class Pair(NamedTuple):
    """A frame, with the reference and the raw frame that it is scored against."""

    spot: FrameRef
    pixels: np.ndarray
    reference: np.ndarray | None = None
    raw: np.ndarray | None = None


class _Seen(NamedTuple):
    """A frame's figures, and the features that later frames are matched with."""

    spot: FrameRef
    figures: Figures
    corners: features.Features | None
    spread: tuple[features.Features, features.Features] | None  # of the raw frame, and of the enhanced one


def _stem(name: str) -> str:
    return (posixpath.splitext(name)[0] if suffix(name) in SUFFIXES else name).lower()


def keys(source: Source, spots: Iterable[FrameRef]) -> dict[PairKey, PairKey]:
    """By file and name, what a frame is paired by: its name without its format, and a log's name among several."""
    found, owners, several = {}, {}, len(source.recordings) > 1
    for spot in spots:
        is_file = spot.file.endswith(f"/{spot.name}")
        log = posixpath.splitext(spot.source.removeprefix(f"{source.root}/"))[0] if several and not is_file else ""
        found[spot.file, spot.name] = key = (
            log.lower(),
            "" if is_file and source.root != source.location else _stem(spot.name),
        )
        if owners.setdefault(key, spot) is not spot:
            raise InputError(f"{source.location}: {owners[key].name} and {spot.name} would pair alike; rename one")
    return found


def check_paired(first: dict[PairKey, PairKey], second: dict[PairKey, PairKey], places: tuple[object, object]) -> None:
    problems = []
    for own, other, place in ((first, second, places[0]), (second, first, places[1])):
        partners = set(other.values())
        if alone := [name for (_, name), key in own.items() if key not in partners]:
            more = f" and {len(alone) - 10} more" if alone[10:] else ""
            problems.append(f"only in {place}: {', '.join(alone[:10])}{more}")
    if problems:
        raise InputError(f"unpaired frames, {'; '.join(problems)}; give each a partner of the same name, or move it")


def _unit(pixels: np.ndarray) -> np.ndarray:
    return np.atleast_3d(pixels / np.float32(np.iinfo(pixels.dtype).max))


def _fidelity(frame: np.ndarray, reference: np.ndarray) -> Figures:
    import torch

    from .fidelity import at_brightness_of, psnr, ssim

    torch.set_num_threads(1)
    own, wanted = torch.broadcast_tensors(torch.from_numpy(frame)[None], torch.from_numpy(reference)[None])
    metrics = {"psnr": psnr, "ssim": ssim} if min(frame.shape[:2]) >= 11 else {"psnr": psnr}
    versions = {"": own, "_matched": at_brightness_of(own, wanted)}
    return {name + how: metric(one, wanted).item() for how, one in versions.items() for name, metric in metrics.items()}


def _earlier(history: deque[_Seen], time: int, gap: int | None) -> _Seen | None:
    """The frame to match with, `gap` frames back or else about GAP_SECONDS. Any before it are dropped."""
    if gap:
        return history.popleft() if len(history) >= gap else None
    found = None
    while history and time - (history[0].spot.time or 0) >= 0.99 * GAP_SECONDS * 1e9:
        found = history.popleft()
    return found


class Scorer(NamedTuple):
    """The metrics that were asked for."""

    metrics: Collection[str]
    niqe: Niqe | None
    gap: int | None = None  # frames; it takes stills as a sequence too

    def _alone(self, pair: Pair) -> _Seen:
        frame, reference = _unit(pair.pixels), None if pair.reference is None else _unit(pair.reference)
        figures: Figures = {"brightness": 255 * float(np.mean(cv2.mean(frame)[: frame.shape[2]]))}
        for role, other in (("reference", pair.reference), ("raw frame", pair.raw)):
            if other is not None and other.shape[:2] != frame.shape[:2]:
                sizes = " and ".join(f"{one.shape[1]}×{one.shape[0]}" for one in (frame, other))
                raise InputError(f"{pair.spot.name}: it and its {role} are {sizes}; give pairs of one size")
        if reference is not None and "fidelity" in self.metrics:
            figures |= _fidelity(frame, reference)
        if self.niqe and "niqe" in self.metrics and (naturalness := self.niqe(frame)) is not None:
            figures["niqe"] = naturalness
        if reference is not None and "sift" in self.metrics:
            own, other = features.sift(frame), features.sift(reference)
            figures |= {"sift_points": len(own.points), "sift_reference_points": len(other.points)}
            figures["sift_matches"] = features.sift_matches(own, other)
        if corners := features.orb(frame) if "orb" in self.metrics else None:
            figures["orb_features"] = len(corners.points)
            if reference is not None:
                other = features.orb(reference)
                figures |= {
                    "orb_reference_features": len(other.points),
                    "orb_repeated": features.repeated(corners, other),
                }
        spread = None
        if pair.raw is not None and "night" in self.metrics:
            before, after = features.grey_bytes(_unit(pair.raw)), features.grey_bytes(frame)
            figures |= tones(before, after)
            if self.gap or (self.gap is None and pair.spot.time is not None):
                spread = features.spread_orb(before), features.spread_orb(after)
        return _Seen(pair.spot, figures, corners, spread)

    def frames(self, pairs: Iterable[Pair], threads: Threads) -> Iterator[tuple[FrameRef, Figures]]:
        latest: dict[str, _Seen] = {}
        histories: dict[str, deque[_Seen]] = defaultdict(lambda: deque(maxlen=self.gap or _MOST_HELD))

        def with_earlier() -> Iterator[tuple[_Seen, _Seen | None, _Seen | None]]:
            for seen in threads.compute(self._alone, pairs):
                traversal, time = seen.spot.traversal, seen.spot.time
                yield seen, latest.get(traversal), _earlier(histories[traversal], time or 0, self.gap)
                if time is not None:
                    latest[traversal] = seen
                if seen.spread:
                    histories[traversal].append(seen)

        def matched(job: tuple[_Seen, _Seen | None, _Seen | None]) -> tuple[FrameRef, Figures]:
            (spot, figures, corners, spread), previous, earlier = job
            if corners and previous and previous.corners:
                figures["orb_matches"] = features.orb_matches(previous.corners, corners)
                figures["orb_previous_features"] = len(previous.corners.points)
            if spread and earlier and earlier.spread:
                figures["raw_matches"], figures["enhanced_matches"] = map(
                    features.tracked_matches, earlier.spread, spread
                )
            return spot, figures

        return threads.compute(matched, with_earlier())

    def summary(self, frames: list[tuple[FrameRef, Figures]]) -> Figures:
        sums, counts, levels = Counter(), Counter(), defaultdict(list)
        for spot, figures in frames:
            sums.update(figures)
            counts.update(figures.keys())
            if spot.time is not None:
                levels[spot.traversal].append(figures["brightness"])
        summary = {name: sums[name] / counts[name] for name in _MEANS if counts[name]}
        summary |= {name: sums[name] for name in _SUMS if counts[name]}
        summary |= {name: sums[part] / max(1, sums[whole]) for name, (part, whole) in _RATES.items() if counts[part]}
        # How far each frame's brightness is from the mean of its two neighbours': a steady change is no flicker.
        jumps = [jump / 2 for run in levels.values() for jump in np.diff(run, 2)]
        return summary | (
            {"flicker": float(np.sqrt(np.mean(np.square(jumps))))} if jumps and "flicker" in self.metrics else {}
        )
