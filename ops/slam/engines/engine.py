"""The protocol that every SLAM engine follows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from ...errors import TapetumError
from ..process import Exit
from ..stage import Staged
from ..track import Track

Ending = Literal[
    "tracked", "lost", "never initialised", "crashed", "timed out", "hung after saving", "crashed after saving"
]


class SetupError(TapetumError):
    """The engine cannot run at all, which says nothing of how well it tracks."""


@dataclass(frozen=True)
class Estimate:
    """What an engine left behind. `failure` is set if there is no trajectory to judge."""

    track: Track
    failure: Ending | None = None
    keyframes: bool = False  # whether only keyframes were saved
    other_maps: int = 0  # known to have been made, and not in the track
    benign_crash: bool = False  # whether a crash at the end is just the engine's way of having no map to save


def died(ended: Exit) -> Estimate:
    return Estimate(Track.empty(), "timed out" if ended.code is None else "crashed")


def fingerprint(files: Sequence[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)).hexdigest()[:12]


class SlamEngine(Protocol):
    """An adapter for one SLAM program. It must pickle, and it finds the program on the machine where it runs."""

    name: str
    needs_display: bool
    may_write_input: bool  # if so, it is given copies of the user's files, never links to them

    def redacted(self, text: str) -> str:
        """The program's output, less anything secret that it was started with."""
        return text

    def build(self, sensor: str) -> str:
        """Which build this is. Raises SetupError if there is none."""
        ...

    def prepare(self, staged: Staged, folder: Path) -> Sequence[object]:
        """Write what the program needs into its working folder, and return its command line."""
        ...

    def saved(self, staged: Staged, folder: Path, log: str) -> bool:
        """Whether the program has finished writing its trajectory."""
        ...

    def collect(self, staged: Staged, folder: Path, log: str, ended: Exit) -> Estimate: ...
