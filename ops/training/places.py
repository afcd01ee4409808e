"""Places to train a descriptor on: each a lit reference view and other views of the same spot."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree, distance_matrix

from ..describe.shrink import SIZE, shrink
from ..errors import InputError
from ..index.truth import Truth
from ..sources import Source
from ..sources.walk import Walk
from ..threads import Threads
from .views import in_the_dark, look, relight, viewpoint


class TrainingView(NamedTuple):
    """A view of a place, and how it maps onto the reference view."""

    frame: np.ndarray  # as `shrink` gives it
    to_reference: np.ndarray | None = None  # a homography between the unit squares, if it is known


class Places(NamedTuple):
    """The views to train on, and which places are the same."""

    views: Iterable[Sequence[TrainingView]]  # of each place, its reference first
    same: np.ndarray  # (places, places): which are too close together to be told apart


def _imagined(photographs: Sequence[np.ndarray], count: int, seed: int) -> Iterator[list[TrainingView]]:
    """A reference, a view by lamplight and one in the dark. Places come in pairs, from one photograph's sides."""
    order = np.random.default_rng(seed).permutation(len(photographs))
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        photograph = photographs[order[number // 2 % len(order)]]
        wide = photograph.shape[1] > photograph.shape[0]
        width, height = (rng.uniform(0.5, 0.6), rng.uniform(0.5, 0.8)) if wide else (0.9, rng.uniform(0.4, 0.5))
        side = number % 2
        corner = (side * (1 - width), rng.uniform(0, 1 - height)) if wide else (0.05, side * (1 - height))
        window = (*corner, width, height)
        reference, lamplit, dark = (viewpoint(window, rng, shift) for shift in (0, 0.25, 0.25))
        back = np.linalg.inv(reference)
        by_day = TrainingView(shrink(look(photograph, reference, SIZE)), np.eye(3))
        by_lamplight = TrainingView(shrink(relight(look(photograph, lamplit, SIZE), rng)), back @ lamplit)
        scene = look(photograph, dark, SIZE)
        yield [
            by_day,
            by_lamplight,
            TrainingView(in_the_dark(relight(scene, rng) if rng.random() < 0.7 else scene, rng), back @ dark),
        ]


def imagined_places(photographs: Sequence[np.ndarray], count: int, seed: int) -> Places:
    """No labels are needed. Each photograph is taken to show a place that no other does."""
    count = min(count, 2 * len(photographs))
    return Places(_imagined(photographs, count, seed), np.eye(count, dtype=bool))


def revisited_places(first: Source, second: Source, truth: Truth, count: int, seed: int, threads: Threads) -> Places:
    """Frames of one traversal, each with the nearest frame of another, and with a darkened copy of itself."""
    walks = [Walk(source, shrink, threads) for source in (first, second)]
    here, there = (truth.coordinates(w.spots, s.location) for w, s in zip(walks, (first, second), strict=True))
    distances, nearest = KDTree(np.nan_to_num(there, nan=1e12)).query(np.nan_to_num(here, nan=-1e12))
    paired = np.flatnonzero(distances <= truth.reach)
    paired = paired[:: max(1, -(-len(paired) // count))]
    pairs = {n: (walks[0].spots[n], walks[1].spots[np.take(nearest, n)]) for n in paired}
    frames = []
    for side, walk in enumerate(walks):
        wanted = {(pair[side].file, pair[side].name) for pair in pairs.values()}
        frames.append({(s.file, s.name): small for s, small in walk.frames(lambda s, w=wanted: (s.file, s.name) in w)})
    rng, views, kept = np.random.default_rng(seed), [], []
    for number, pair in pairs.items():
        reference, revisit = (found.get((spot.file, spot.name)) for found, spot in zip(frames, pair, strict=True))
        if reference is not None and revisit is not None:
            dark = in_the_dark((reference >> 8).astype(np.uint8), rng)
            views.append([TrainingView(reference, np.eye(3)), TrainingView(revisit), TrainingView(dark, np.eye(3))])
            kept.append(number)
    same = distance_matrix(here[kept], here[kept]) <= 2 * truth.reach
    if not kept or same.all(1).any():
        raise InputError(
            f"{second.location}: it revisits too few distinct places of {first.location}; "
            "check --tolerance or --radius, or give a longer route"
        )
    return Places(views, same)
