"""A look at frames from all over a stream, so that every part of it gets the same white level."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from ..errors import BadFrameError
from ..sources.recording import Block, Reader, Survey
from ..threads import Threads
from .levels import WhiteClue

_SAMPLES = 8  # frames of a stream


def spread_blocks(survey: Survey, streams: Collection[str]) -> dict[str, list[Block]]:
    """A few blocks of each stream, from its first to its last. Stills have none: each may be from another camera."""
    spread = {}
    for stream in streams:
        blocks = [block for block in survey.blocks if any(frame.stream == stream for frame in block.frames)]
        if blocks and survey.streams[stream].rig is not None:
            numbers = {number * (len(blocks) - 1) // (_SAMPLES - 1) for number in range(_SAMPLES)}
            spread[stream] = [blocks[number] for number in sorted(numbers)]
    return spread


class ClueReader:
    """Reads a stream's clues to its white level once, for whichever thread asks first."""

    def __init__(self, reader: Reader, blocks: Mapping[str, Sequence[Block]]) -> None:
        self._reader, self._blocks = reader, blocks
        self._clues: dict[str, list[WhiteClue]] = {}
        self._reading = threading.Lock()

    def __call__(self, stream: str) -> list[WhiteClue]:
        with self._reading:
            if stream not in self._clues:
                self._clues[stream] = list(self._read(stream))
            return self._clues[stream]

    def _read(self, stream: str) -> Iterator[WhiteClue]:
        seen: set[Block] = set()
        with Threads(1) as threads:  # the caller's own may all be waiting for this
            for packet in self._reader.read(self._blocks.get(stream, ()), threads):
                if packet.frame and packet.frame.stream == stream and packet.block not in seen:
                    seen.add(packet.block)
                    with suppress(BadFrameError):
                        pixels = self._reader.decode(packet).pixels
                        if pixels.itemsize == 2 and pixels.any():
                            yield WhiteClue.of(pixels)
