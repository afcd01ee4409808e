"""The protocol that every format of source follows.

A source holds recordings. Surveying one lists its frames, grouped in blocks: the smallest pieces that
can be read on their own, such as an image file, a bag's chunk or a video's run between keyframes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import commonpath
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..codecs.picture import Picture
from ..frame import Frame
from ..storage import Entry, Location
from ..threads import Threads
from .geometry import Calibration, Trajectory
from .naming import is_depth


@dataclass(frozen=True)
class Stream:
    """A camera, or another series of images such as depth."""

    name: str
    camera: bool = True  # False for depth, disparity, masks and labels, which are never changed
    rig: str | None = None  # streams of one rig share their exposure; stills have none
    calibration: Calibration | None = None
    metres: float = 0.001  # per unit of integer depth
    coordinates: str = ""  # the name of the camera's coordinate frame
    mounts: dict[str, np.ndarray] = field(default_factory=dict)  # by body: 4×4, camera coordinates to the body's
    forms: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # encoding, width, height, if headers say

    @property
    def size(self) -> tuple[int, int] | None:
        """The commonest width and height, if headers say."""
        return next(((width, height) for (_, width, height), _ in self.forms.most_common(1) if width), None)


class Block(NamedTuple):
    """The smallest piece of a file that can be read alone, with the frames in it."""

    file: Entry  # named relative to the recording's root
    frames: tuple[Frame, ...]
    start: int = 0  # `start` and `stop` mean what the format's reader says
    stop: int = 0
    size: int = 0  # bytes


Piece = tuple[Any, bytes]
"""A block as written again: what assembly must know of it, as JSON, and its bytes."""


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


@runtime_checkable
class FileBased(Protocol):
    """A reader whose frames are image files, named by their paths."""

    def file_bytes(self, packet: Packet) -> bytes: ...


@dataclass
class Survey:
    """All that is known of a recording before any frame is decoded."""

    reader: Reader
    blocks: list[Block]
    streams: dict[str, Stream]
    trajectories: dict[str, Trajectory] = field(default_factory=dict)  # the best one first
    damage: list[str] = field(default_factory=list)  # why some of the recording could not be read
    flawed: dict[str, str] = field(default_factory=dict)  # frames whose headers already show a fault
    notes: list[str] = field(default_factory=list)  # what the user should know, though nothing is wrong
    details: dict[str, Any] = field(default_factory=dict)  # by file: what the format's sink needs to write it back
    other_topics: dict[str, int] = field(default_factory=dict)  # message counts of what is not images
    whole_files: bool = False  # True if a file can only be read from its start, so one shard takes all of it

    def frames(self, stream: str) -> list[Frame]:
        return [frame for block in self.blocks for frame in block.frames if frame.stream == stream]

    def depth_of(self, camera: Stream, candidates: Sequence[Stream]) -> Stream | None:
        """The depth stream that is likeliest to show what the camera does, pixel for pixel."""

        def registered(depth: Stream) -> bool:
            return depth.coordinates == camera.coordinates or "aligned" in depth.name or "registered" in depth.name

        def rank(depth: Stream) -> tuple[bool, int]:
            return registered(depth), len(commonpath([f"/{depth.name}", f"/{camera.name}"]))

        depths = [stream for stream in candidates if is_depth(stream.name, (form for form, _, _ in stream.forms))]
        fitting = [depth for depth in depths if None in (depth.size, camera.size) or depth.size == camera.size]
        if (best := max(fitting, key=rank, default=None)) and not registered(best):
            self.notes.append(f"{best.name} may not be registered to {camera.name}: their coordinate frames differ")
        elif depths and not best:
            self.notes.append(f"no depth stream has the size of {camera.name}, so it goes without depth")
        return best

    def sample(self, streams: Sequence[str], count: int, threads: Threads) -> Iterator[Packet]:
        """Up to `count` frames of these streams, evenly spread."""
        frames = [frame for block in self.blocks for frame in block.frames if frame.stream in streams]
        count = min(count, len(frames))
        wanted = {frames[index * len(frames) // count] for index in range(count)}
        blocks = [block for block in self.blocks if not wanted.isdisjoint(block.frames)]
        return (packet for packet in self.reader.read(blocks, threads) if packet.frame in wanted)


class Recording(Protocol):
    """Files that are read together, such as a log, a video or a folder of stills."""

    kind: str
    root: Location  # the source's folder
    name: str  # its own file or folder below the root; "" if it is the root
    files: list[Entry]

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        """List the frames without decoding any. Trajectories are read only if `poses`."""
        ...
