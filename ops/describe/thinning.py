"""Leaving out frames that look just like the last one kept."""

from collections import defaultdict
from collections.abc import Mapping

import cv2
import numpy as np

RUN = 128  # frames. The first of each run is kept, so a decision needs only its own run, wherever shards are cut
_ALIKE = 0.98  # correlation of thumbnails


def glimpse(pixels: np.ndarray) -> np.ndarray:
    """A thumbnail without its brightness and contrast, coarse enough to average a dark frame's noise away."""
    small = cv2.resize(pixels.astype(np.float32), (24, 16), interpolation=cv2.INTER_AREA)
    small = small.reshape(24 * 16, -1).mean(1)
    small -= small.mean()
    return small / (np.linalg.norm(small) + 1e-3)


class Thinner:
    """`runs` gives each frame's run, and its number in its traversal."""

    def __init__(self, runs: Mapping[str, tuple[int, int]]) -> None:
        self._runs = runs
        self._waiting: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
        self._kept: dict[int, np.ndarray] = {}

    def note(self, name: str, seen: np.ndarray) -> None:
        run, number = self._runs[name]
        self._waiting[run][number] = seen

    def keeps(self, name: str) -> bool:
        """Ask in order, once the frame and those before it in its run have been noted."""
        run, own = self._runs[name]
        kept = True
        for number in sorted(number for number in self._waiting[run] if number <= own):
            seen = self._waiting[run].pop(number)
            if kept := run not in self._kept or bool(np.square(seen - self._kept[run]).sum() > 2 * (1 - _ALIKE)):
                self._kept[run] = seen
        return kept
