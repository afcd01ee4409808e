"""The protocol that every kind of output follows: prepare, write a part per shard, finalise."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..codecs.picture import Picture
from ..describe.described import Described
from ..sensor.develop import Developed
from ..sources.recording import Block, Packet, Reader, Survey
from ..storage import Entry, Location
from ..threads import Threads
from ..treatment import Subject

PARTS = ".tapetum-parts"


class Output(NamedTuple):
    """A file to make. A shard makes it from `blocks`; without any, the sink does when it finalises."""

    name: str  # below the destination
    key: str  # changes whenever the file's content would
    input: Entry
    blocks: Sequence[int] = ()
    frame: str | None = None  # if it holds just one
    parts: tuple["Output", ...] = ()
    series: str | None = None  # the start of the names of a numbered set, which stands or goes as a whole
    replaces: Entry | None = (
        None  # what was in its place when it was planned, empty for nothing; None if it matters not
    )


class Reject(NamedTuple):
    """A frame that could not be used, and why."""

    name: str
    reason: str


@dataclass
class Item:
    """A packet on its way through a worker."""

    packet: Packet
    chosen: bool  # whether it is a frame to treat
    picture: Picture | None = None
    developed: Developed | None = None
    subject: Subject | None = None  # what the engine is to get
    pixels: np.ndarray | None = None  # None if the frame needs no change
    problem: str | None = None  # why it is rejected
    small: np.ndarray | None = None  # the frame as it is described
    glimpse: np.ndarray | None = None  # for thinning
    described: Described | None = None  # None if it is thinned out


@dataclass
class Tally:
    """What went into an output."""

    frames: int = 0
    copied: int = 0  # depth, masks and streams that were not chosen
    rejects: list[Reject] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)

    def count(self, item: Item) -> "Tally":
        if (frame := item.packet.frame) is None:
            return self
        if item.problem and item.chosen:
            file = item.packet.block.file.name
            self.rejects.append(Reject(file if file == frame.name else f"{file}:{frame.name}", item.problem))
        elif item.problem:
            self.damage.append(f"{frame.name}: {item.problem}")
        else:
            self.frames += item.chosen
            self.copied += not item.chosen
        return self

    def add(self, other: "Tally") -> None:
        self.frames += other.frames
        self.copied += other.copied
        self.rejects += other.rejects
        self.damage += other.damage


class Publisher(Protocol):
    """Writes outputs atomically and keeps the record of them."""

    def put(self, output: Output, data: bytes | None, tally: Tally) -> None:
        """With no data, record that there is nothing to write."""
        ...

    def build(self, output: Output, tally: Tally) -> AbstractContextManager[Path]:
        """A local path at which to build a large output. The tally is read on exit."""
        ...


class Part(Protocol):
    """One shard's share of a sink."""

    def render(self, item: Item) -> Any:
        """Encode an item. Called from many threads, in any order."""
        ...

    def add(self, item: Item, rendered: Any) -> None:
        """Called in stored order."""
        ...


class Writer(Protocol):
    """Small and picklable: it goes to the workers with each shard."""

    def open(
        self, outputs: Sequence[Output], reader: Reader, publisher: Publisher, threads: Threads
    ) -> AbstractContextManager[Part]: ...


@dataclass(frozen=True)
class Order:
    """What is asked of every sink in a run."""

    destination: Location
    recipe: str  # a digest of the treatment and settings
    lossless: bool
    topics: Sequence[str] = ()
    poses: str | None = None  # the trajectory to write as ground truth
    several: bool = False  # whether the source has more than one recording


@dataclass(frozen=True)
class Layout:
    """How the planner divides one recording."""

    survey: Survey
    chosen: Collection[str]  # streams
    cut: Callable[[Sequence[int]], list[Sequence[int]]]  # block numbers into shards
    context: Callable[[str], int]  # a digest of the inputs of a frame's neighbours
    file: str | None  # the name that the user gave the output, if it is one file

    def blocks(self) -> list[tuple[int, Block]]:
        return list(enumerate(self.survey.blocks))


class Sink(Protocol):
    """Turns one recording into files."""

    def foreseen(self) -> list[Output] | None:
        """The final outputs, if they can be told without a survey: finished logs are then never opened."""
        ...

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]: ...

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        """Make an output that has no blocks, once the shards have made the rest. `tally_of` takes their names."""
        ...
