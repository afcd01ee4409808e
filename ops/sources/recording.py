"""The protocol that every format of source follows.

A source holds recordings. Surveying one lists its frames, grouped in blocks: the smallest pieces that
can be read on their own, such as an image file, a bag's chunk or a video's run between keyframes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ..codecs.picture import Picture
from ..storage import Entry, Location
from ..threads import Threads
from .geometry import Calibration, Trajectory


class Frame(NamedTuple):
    name: str  # unique in its recording, and the same at every reading
    stream: str
    time: int | None = None  # of capture, in nanoseconds
    record_time: int | None = None


@dataclass(frozen=True)
class Stream:
    name: str
    camera: bool = True  # False for depth, disparity, masks and labels, which are never changed
    rig: str | None = None  # streams of one rig share their exposure; stills have none
    calibration: Calibration | None = None
    metres: float = 0.001  # per unit of integer depth


class Block(NamedTuple):
    file: Entry  # named relative to the recording's root
    frames: tuple[Frame, ...]
    start: int = 0  # `start` and `stop` mean what the format's reader says
    stop: int = 0
    size: int = 0  # bytes


class Packet(NamedTuple):
    """One frame as it is stored, or anything else in a block that travels with the frames."""

    block: Block
    frame: Frame | None
    content: Any


class Reader(Protocol):
    """Small and picklable: it goes to the workers with each shard."""

    def read(self, blocks: Sequence[Block], threads: Threads) -> Iterator[Packet]:
        """Everything in these blocks, in stored order."""
        ...

    def decode(self, packet: Packet) -> Picture:
        """Raises BadFrameError if the frame is unusable. Called from many threads."""
        ...


@dataclass
class Survey:
    reader: Reader
    blocks: list[Block]
    streams: dict[str, Stream]
    trajectories: dict[str, Trajectory] = field(default_factory=dict)  # the best one first
    damage: list[str] = field(default_factory=list)  # why some of the recording could not be read
    other_topics: dict[str, int] = field(default_factory=dict)  # message counts of what is not images
    whole_files: bool = False  # True if a file can only be read from its start, so one shard takes all of it

    def frames(self, stream: str) -> list[Frame]:
        return [frame for block in self.blocks for frame in block.frames if frame.stream == stream]

    def sample(self, streams: Sequence[str], count: int, threads: Threads) -> Iterator[Packet]:
        """Up to `count` frames of these streams, evenly spread."""
        frames = [frame for block in self.blocks for frame in block.frames if frame.stream in streams]
        count = min(count, len(frames))
        wanted = {frames[index * len(frames) // count] for index in range(count)}
        blocks = [block for block in self.blocks if not wanted.isdisjoint(block.frames)]
        return (packet for packet in self.reader.read(blocks, threads) if packet.frame in wanted)


class Recording(Protocol):
    kind: str
    root: Location  # the source's folder
    name: str  # its own file or folder below the root; "" if it is the root
    files: list[Entry]

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        """List the frames without decoding any. Trajectories are read only if `poses`."""
        ...
