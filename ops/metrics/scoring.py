"""Every metric over a source's frames, alone or beside their references."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ..codecs.image_file import SUFFIXES, suffix
from ..errors import InputError
from ..sources import Source
from ..sources.traversals import Spot
from ..threads import Threads
from . import features
from .niqe import Niqe

METRICS = ("fidelity", "niqe", "sift", "orb", "flicker")
_MEANS = ("psnr", "ssim", "niqe", "orb_features", "brightness")
_SUMS = ("sift_points", "sift_reference_points", "sift_matches")
# Each rate's numerator and denominator, summed over the frames as in Table IV.
_RATES = {
    "match_rate": ("sift_matches", "sift_reference_points"),
    "orb_repeatability": ("orb_repeated", "orb_reference_features"),
    "orb_tracked": ("orb_matches", "orb_previous_features"),
}
Figures = dict[str, float]
Key = tuple[str, str]


class Pair(NamedTuple):
    spot: Spot
    pixels: np.ndarray
    reference: np.ndarray | None = None


def _stem(name: str) -> str:
    return (posixpath.splitext(name)[0] if suffix(name) in SUFFIXES else name).lower()


def keys(source: Source, spots: Iterable[Spot]) -> dict[Key, Key]:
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


def check_paired(first: dict[Key, Key], second: dict[Key, Key], places: tuple[object, object]) -> None:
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

    from .fidelity import psnr, ssim

    torch.set_num_threads(1)
    pair = torch.broadcast_tensors(torch.from_numpy(frame)[None], torch.from_numpy(reference)[None])
    return {"psnr": psnr(*pair).item()} | ({"ssim": ssim(*pair).item()} if min(frame.shape[:2]) >= 11 else {})


class Scorer(NamedTuple):
    metrics: Collection[str]
    niqe: Niqe | None

    def _alone(self, pair: Pair) -> tuple[Spot, Figures, features.Features | None]:
        frame, reference = _unit(pair.pixels), None if pair.reference is None else _unit(pair.reference)
        figures: Figures = {"brightness": 255 * float(np.mean(cv2.mean(frame)[: frame.shape[2]]))}
        if reference is not None and reference.shape[:2] != frame.shape[:2]:
            sizes = " and ".join(f"{one.shape[1]}×{one.shape[0]}" for one in (frame, reference))
            raise InputError(f"{pair.spot.name}: it and its reference are {sizes}; give pairs of one size")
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
        return pair.spot, figures, corners

    def frames(self, pairs: Iterable[Pair], threads: Threads) -> Iterator[tuple[Spot, Figures]]:
        latest: dict[str, features.Features] = {}

        def with_previous() -> Iterator[tuple[Spot, Figures, list[features.Features]]]:
            for spot, figures, corners in threads.compute(self._alone, pairs):
                previous = latest.get(spot.traversal)
                if corners and spot.time is not None:
                    latest[spot.traversal] = corners
                yield spot, figures, [previous, corners] if previous and corners else []

        def tracked(job: tuple[Spot, Figures, list[features.Features]]) -> tuple[Spot, Figures]:
            spot, figures, consecutive = job
            if consecutive:
                figures |= {
                    "orb_matches": features.orb_matches(*consecutive),
                    "orb_previous_features": len(consecutive[0].points),
                }
            return spot, figures

        return threads.compute(tracked, with_previous())

    def summary(self, frames: list[tuple[Spot, Figures]]) -> Figures:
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
