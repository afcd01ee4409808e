"""Which frames show the same place: by their numbers in two traversals, or by their positions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..errors import InputError
from ..sources.text import Table
from ..storage import Location


class Placed(Protocol):
    """A frame with a position: by pose, or by its number in a traversal."""

    @property
    def pose(self) -> list[float] | None: ...
    @property
    def traversal(self) -> str: ...
    @property
    def number(self) -> int: ...


def _check_single(frames: Sequence[Placed], where: object, need: str) -> None:
    if (count := len({frame.traversal for frame in frames})) > 1:
        raise InputError(
            f"{where}: it has {count} traversals, and {need} needs one; use --radius with poses, or name one"
        )


def _positions(file: Location) -> np.ndarray:
    """If a header names x and y, its columns are taken by name: another may hold the frame's number."""
    table = Table.read(file)
    rows, first = table.matrix(), next(table.lines(), (1,))[0]
    for line in table.text.splitlines()[: first - 1]:
        names = re.findall(r"\w+", line.lower())
        if len(names) == rows.shape[1] and {"x", "y"} <= set(names):
            return rows[:, [names.index(axis) for axis in "xyz" if axis in names]]
    return rows


@dataclass(frozen=True)
class Truth:
    """The rule for when a hit counts as correct."""

    tolerance: int | None = None  # frames; 2 if neither is given
    radius: float | None = None  # in the positions' unit

    def __post_init__(self) -> None:
        if None not in (self.tolerance, self.radius):
            raise InputError("--tolerance and --radius are two ways to say what is correct; give one")
        if not self.reach >= 0:
            raise InputError("--tolerance and --radius must be 0 or more")

    @property
    def reach(self) -> float:
        return self.radius if self.radius is not None else 2 if self.tolerance is None else self.tolerance

    def coordinates(self, frames: Sequence[Placed], where: object, positions: Location | None = None) -> np.ndarray:
        """(frames, 3), NaN where unknown. Frames within `reach` of each other show one place."""
        numbers = np.array([frame.number for frame in frames], int)
        if self.radius is None:
            if positions:
                raise InputError(f"{positions}: positions need --radius; give the distance that counts as one place")
            _check_single(frames, where, "a tolerance in frames")
            return np.pad(numbers[:, None].astype(float), ((0, 0), (0, 2)))
        if positions is None:
            if not any(frame.pose for frame in frames):
                raise InputError(f"{where}: its frames have no poses; give a file of positions, or use --tolerance")
            return np.array([frame.pose[:3] if frame.pose else [np.nan] * 3 for frame in frames])
        _check_single(frames, where, "a file of positions")
        rows = _positions(positions)
        if rows.shape[1] not in (2, 3) or len(rows) != numbers.max() + 1:
            raise InputError(
                f"{positions}: {len(rows)} rows of {rows.shape[1]} numbers, for the {numbers.max() + 1} frames of "
                f"{where}; write `x y` or `x y z` for each frame, in order"
            )
        return np.pad(rows, ((0, 0), (0, 3 - rows.shape[1])))[numbers]
