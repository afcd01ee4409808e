"""Every camera frame of a source, decoded and placed, for jobs that run in one process."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from ..errors import BadFrameError
from ..sensor.levels import stretched, white_level
from ..sensor.stream import ClueReader, spread_blocks
from ..threads import Threads
from . import Source
from .recording import Packet, Reader
from .selection import Selection
from .traversals import FrameRef, spots

Prepared = TypeVar("Prepared")


class Walk(Generic[Prepared]):
    """`prepare` runs on the decoding threads, so that whole frames are not held. Poses are read if `placed`.

    With `full_range`, frames are scaled so that their sensor's white is their type's.
    """

    def __init__(
        self,
        source: Source,
        prepare: Callable[[np.ndarray], Prepared],
        threads: Threads,
        *,
        topics: Sequence[str] = (),
        poses: str | None = None,
        placed: bool = True,
        full_range: bool = False,
    ) -> None:
        self.location, self._prepare, self._threads = source.location, prepare, threads
        self._full_range = full_range
        selection = Selection(source, topics)
        surveys = [(one, selection.survey(one, threads, poses=placed)) for one in source.recordings]
        selection.check(depth_allowed=False)
        self._parts = [
            (survey, spots(one, survey, selection.choose(survey), poses)) for one, survey in surveys if survey
        ]
        self.spots = [spot for _, known in self._parts for spot in known.values()]
        self.damage = selection.unreadable + [damage for survey, _ in self._parts for damage in survey.damage]
        self.rejected: dict[tuple[str, str], str] = {}  # the reason, by file and name

    @property
    def rejects(self) -> list[tuple[str, str]]:
        """Names and reasons."""
        return sorted((name, reason) for (_, name), reason in self.rejected.items())

    def _decode(
        self, reader: Reader, clues: ClueReader, pair: tuple[FrameRef, Packet]
    ) -> tuple[FrameRef, Prepared] | None:
        try:
            pixels = (picture := reader.decode(pair[1])).pixels
            if self._full_range and (frame := pair[1].frame):
                pixels = stretched(pixels, white_level(picture, partial(clues, frame.stream)))
            return pair[0], self._prepare(pixels)
        except BadFrameError as error:
            self.rejected[pair[0].file, pair[0].name] = str(error)
            return None

    def frames(self, wanted: Callable[[FrameRef], bool] = lambda _: True) -> Iterator[tuple[FrameRef, Prepared]]:
        for survey, known in self._parts:
            chosen = {name: spot for name, spot in known.items() if wanted(spot)}
            blocks = [block for block in survey.blocks if any(frame.name in chosen for frame in block.frames)]
            packets = survey.reader.read(blocks, self._threads)
            pairs = ((chosen[p.frame.name], p) for p in packets if p.frame and p.frame.name in chosen)
            clues = ClueReader(survey.reader, spread_blocks(survey, survey.streams))
            yield from filter(None, self._threads.compute(partial(self._decode, survey.reader, clues), pairs))
