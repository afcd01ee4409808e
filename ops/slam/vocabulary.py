"""An ORB vocabulary in DBoW2's text form, made once from drawn scenes, for users who have no ORBvoc.txt."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ..scenes import draw_mural
from ..storage import LocalPath

_BRANCHES, _DEPTH, _SCENES = 10, 4, 48


def _cluster(descriptors: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Binary k-means on (N, 32) bytes: nearest by Hamming distance, and centres by a vote on each bit."""
    centres = descriptors[rng.choice(len(descriptors), min(_BRANCHES, len(descriptors)), replace=False)]
    bits = np.unpackbits(descriptors, axis=1)

    def nearest() -> np.ndarray:
        return (
            np.bitwise_count(descriptors.view(np.uint64)[:, None] ^ centres.view(np.uint64)).sum(axis=2).argmin(axis=1)
        )

    for _ in range(5):
        labels = nearest()
        for label in np.unique(labels):
            centres[label] = np.packbits(bits[labels == label].mean(axis=0) > 0.5)
    return centres, nearest()


def _lines() -> Iterator[str]:
    orb, rng = cv2.ORB.create(1500), np.random.default_rng(0)
    found = [orb.detectAndCompute(draw_mural(seed, 480, 640), None)[1] for seed in range(_SCENES)]  # pyright: ignore
    descriptors = np.concatenate(found)
    scenes = np.repeat(np.arange(_SCENES), list(map(len, found)))
    # The engines match features within the nodes four levels above the stated depth, so that is ORBvoc.txt's 6.
    yield f"{_BRANCHES} 6 0 0"
    waiting, count = [(0, 1, np.arange(len(descriptors)))], 0
    for parent, depth, rows in waiting:
        centres, labels = _cluster(descriptors[rows], rng)
        for label in np.unique(labels):
            own, count = rows[labels == label], count + 1
            leaf = depth == _DEPTH or len(own) < 2
            weight = np.log((_SCENES + 1) / len(np.unique(scenes[own]))) if leaf else 0
            yield f"{parent} {int(leaf)} {' '.join(map(str, centres[label]))} {weight:.5f}"
            waiting += [] if leaf else [(count, depth + 1, own)]


def generated_vocabulary() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    file = LocalPath(cache / "tapetum" / "orb-vocabulary-1.txt")
    if file.stat() is None:
        file.write("\n".join(_lines()).encode())  # DBoW2 would read a final newline as one more node
    return file.path
