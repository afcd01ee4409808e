"""What a run is asked to do, checked once at the edge."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from ..ops.errors import InputError

Executor = Literal["auto", "local", "ray"]
OutputLayout = Literal["same", "folder", "tar", "tum", "euroc"]
Device = Literal["auto", "cpu", "cuda"]
Progress = Callable[[str, int, int], None]
"""Told what is being done, how many frames or steps of it are done, and how many there are."""


def no_progress(_stage: str, _done: int, _total: int) -> None:
    pass


class Options(TypedDict, total=False):
    """The keyword arguments that every frame-processing command shares: its command line's options."""

    topics: Sequence[str]
    layout: OutputLayout
    poses: str | None
    executor: Executor
    device: Device
    workers: int | None
    shard_frames: int | None
    max_rejected: int | str
    overwrite: bool
    upgrade: bool
    prefect: bool


@dataclass(frozen=True)
class Settings:
    """The options with their defaults. Only the first three change results."""

    topics: Sequence[str] = ()
    layout: OutputLayout = "same"
    poses: str | None = None
    executor: Executor = "auto"
    device: Device = "auto"
    workers: int | None = None
    shard_frames: int | None = None
    max_rejected: int | str = 0
    overwrite: bool = False
    upgrade: bool = False  # redo what an earlier algorithm made
    prefect: bool = False
    stall_seconds: float = 900  # without progress, after which a Ray worker is replaced

    def __post_init__(self) -> None:
        object.__setattr__(self, "topics", (self.topics,) if isinstance(self.topics, str) else tuple(self.topics))
        for name, kind in (("layout", OutputLayout), ("executor", Executor), ("device", Device)):
            if getattr(self, name) not in (choices := get_args(kind)):
                raise InputError(f"{name} {getattr(self, name)!r}: unknown; choose {', '.join(choices)}")
        for name in ("workers", "shard_frames"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"--{name.replace('_', '-')} {value}: too few; give 1 or more")
        self.budget(0)

    def budget(self, total: int) -> float:
        """How many of `total` frames may be rejected."""
        text = str(self.max_rejected).strip()
        try:
            amount = float(text[:-1]) if text.endswith("%") else int(text)
        except ValueError:
            amount = math.nan
        if not amount >= 0:
            raise InputError(f"--max-rejected {text}: not a budget; give a count, such as 5, or a share, such as 1%")
        return amount * total / 100 if text.endswith("%") else amount
