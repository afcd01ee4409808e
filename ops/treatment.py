"""What a worker does to frames between decoding and encoding."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .codecs.picture import Picture
from .options import Denoise
from .sensor.develop import Developed
from .sensor.levels import StreamClues


class Subject(NamedTuple):
    """A frame to treat. In a sequence its exposure is the smoothed one."""

    name: str
    pixels: np.ndarray
    exposure: np.ndarray
    time: int | None = None
    depth: np.ndarray | None = None  # in metres, if the treatment wants it and the recording has it


class Engine(Protocol):
    """A loaded treatment. Several threads call it at once."""

    @property
    def device(self) -> str: ...

    @property
    def batch_pixels(self) -> int:
        """How many pixels to hand over at a time. A batch holds at least one frame."""
        ...

    def __call__(self, subjects: Sequence[Subject]) -> list[np.ndarray | None]:
        """New pixels of the same shape and type for each, or None where no change is needed."""
        ...


class Treatment(Protocol):
    """A small, picklable description from which each worker loads its engine."""

    @property
    def lossless(self) -> bool:
        """Whether results must be stored without loss."""
        ...

    @property
    def temporal(self) -> bool:
        """Whether a frame's result depends on its neighbours in a sequence."""
        ...

    @property
    def denoise(self) -> Denoise:
        """Whether a frame is first averaged with those neighbours: always, or if it is noisy."""
        ...

    @property
    def wants_depth(self) -> bool: ...

    def develop(self, picture: Picture, others: StreamClues) -> Developed:
        """The frame as the engine is to get it."""
        ...

    @property
    def algorithm(self) -> int:
        """The version of its code. Each output records it, and only --upgrade redoes those of an earlier one."""
        ...

    def identity(self) -> dict[str, Any]:
        """The weights and settings that the result depends on."""
        ...

    def load(self, device: str, *, threads: int, frames: int) -> Engine:
        """An engine whose calls each use `threads` cores, for a job of about `frames` frames."""
        ...
