"""What a worker remembers of a frame's neighbours in time: their exposures, and for a while their pixels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..ops.enhance.alignment import Neighbour, can_merge
from ..ops.enhance.exposure import FRAMES, MEAN, STEP, strength
from ..ops.enhance.smoothing import smooth
from ..ops.enhance.temporal import MOST, merge
from ..ops.frame import Frame
from ..ops.options import Denoise
from ..ops.sinks.sink import Item
from ..ops.treatment import Subject


class Surrounded(NamedTuple):
    """An item with all that it needs of others, so that any thread can finish it."""

    item: Item
    exposures: Sequence[tuple[str, int, np.ndarray]] = ()
    sides: tuple[Neighbour, list[Neighbour], list[Neighbour]] | None = None  # itself; before and after, nearest first
    forced: bool = False

    def prepared(self) -> Item:
        item = self.item
        if (frame := item.packet.frame) is None or item.developed is None:
            return item
        pixels, exposure = item.developed.pixels, item.developed.exposure
        if frame.time is not None and self.exposures:
            exposure = smooth(frame.time, exposure, self.exposures)
        if self.sides and strength(exposure):
            level = float(exposure[MEAN] / exposure[STEP])
            exposure = exposure.copy()
            pixels, exposure[FRAMES] = merge(*self.sides, level=level, forced=self.forced)
        item.subject = Subject(f"{item.packet.block.file.name}:{frame.name}", pixels, exposure, frame.time)
        return item


class Window:
    """Used by one thread, in the order that frames are read."""

    def __init__(self, neighbours: Mapping[str, Sequence[Frame]], denoise: Denoise) -> None:
        self._neighbours, self._forced = neighbours, denoise == "on"
        self._exposures: dict[str, np.ndarray | None] = {}
        self._pixels: dict[str, Neighbour] = {}
        self._partners = {name: _partners(name, near) for name, near in neighbours.items()} if denoise != "off" else {}
        self._wanted = Counter(name for own, sides in self._partners.items() for name in (own, *sides[0], *sides[1]))

    def note(self, frame: Frame, item: Item) -> None:
        self._exposures[frame.name] = item.developed.exposure if item.developed else None
        if self._wanted[frame.name] and item.developed and can_merge(item.developed.pixels):
            self._pixels.setdefault(frame.name, Neighbour(item.developed.pixels))

    def _near(self, item: Item) -> Sequence[Frame]:
        return self._neighbours.get(item.packet.frame.name, ()) if item.packet.frame else ()

    def is_ready(self, item: Item) -> bool:
        return all(frame.name in self._exposures for frame in reversed(self._near(item)))

    def _take(self, names: Sequence[str]) -> list[Neighbour]:
        self._wanted.subtract(names)
        held = (self._pixels.get(name) if self._wanted[name] else self._pixels.pop(name, None) for name in names)
        return list(filter(None, held))

    def surround(self, item: Item) -> Surrounded:
        known = ((frame, self._exposures.get(frame.name)) for frame in self._near(item))
        exposures = [(frame.stream, frame.time or 0, exposure) for frame, exposure in known if exposure is not None]
        if item.packet.frame is None or (name := item.packet.frame.name) not in self._partners:
            return Surrounded(item, exposures)
        own, before, after = map(self._take, ([name], *self._partners.pop(name)))
        return Surrounded(item, exposures, (own[0], before, after) if own else None, self._forced)


def _partners(name: str, near: Sequence[Frame]) -> tuple[list[str], list[str]]:
    """The nearest frames of its own camera, before it and after it."""
    stream = next((frame.stream for frame in near if frame.name == name), None)
    names = [frame.name for frame in near if frame.stream == stream]
    at = names.index(name) if names else 0
    before, after = names[:at][::-1], names[at + 1 :]
    return before[: max(MOST, 2 * MOST - len(after))], after[: max(MOST, 2 * MOST - len(before))]
