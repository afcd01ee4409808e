"""Any program that writes a trajectory, given as a list of arguments with placeholders. No shell sees them."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ...options import EngineOptions
from ...sources.text import Table
from ...storage import LocalPath
from ..process import Exit
from ..stage import Staged
from ..track import parse_track
from .engine import Estimate, SetupError, SlamEngine, died, fingerprint
from .orb_settings import find_vocabulary, tuned, write_settings

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.]*)\}")
_SHORTEST_SECRET = 6  # characters
_KNOWN = ("sequence", "output", "associations", "calibration", "settings", "vocabulary", "sensor")


def _possible_secrets(command: Sequence[str]) -> list[str]:
    """Any longer piece of the command but its program, flags and files, longest first."""
    _program, *pieces = re.split(r"""[\s=;,:@&?'"]+""", _PLACEHOLDER.sub(" ", " ".join(command)))
    unknown = {piece for piece in pieces if not piece.startswith("--") and not os.path.exists(piece)}
    return sorted((piece for piece in unknown if len(piece) >= _SHORTEST_SECRET), key=len, reverse=True)


class CommandEngine(SlamEngine):
    """The user's own SLAM program as an engine."""

    name = "command"
    needs_display = False
    may_write_input = True

    def __init__(self, spec: EngineOptions) -> None:
        used = {name for word in spec.command for name in _PLACEHOLDER.findall(word)}
        if unknown := sorted(used - {*_KNOWN, *spec.parameters}):
            raise InputError(
                f"the command has an unknown placeholder {{{unknown[0]}}}; use {', '.join(_KNOWN)} or a parameter"
            )
        if "output" not in used:
            raise InputError("the command must say where it writes its trajectory; put {output} among its arguments")
        unused = {name: value for name, value in spec.parameters.items() if name not in used}
        if unused and "settings" not in used:
            raise InputError(f"{next(iter(unused))}: the command does not use this parameter; add it as a placeholder")
        # The program runs in a folder of its own, so paths from here are made absolute.
        self._words = [os.path.abspath(w) if re.search(r"[/.]", w) and os.path.exists(w) else w for w in spec.command]
        self._used, self._suite, self._tuned = used, spec, tuned(unused)
        self._secrets = _possible_secrets(spec.command)
        self._program = self.redacted(self._words[0])

    def redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def build(self, sensor: str) -> str:
        if (program := shutil.which(self._words[0])) is None:
            raise SetupError(
                f"{self._program}: no such program, or it may not be run; give each word of the command apart"
            )
        small = [Path(word) for word in self._words[1:] if os.path.isfile(word) and os.path.getsize(word) < 1 << 26]
        return f"{Path(program).name} {fingerprint([Path(program), *small])}"

    def prepare(self, staged: Staged, folder: Path) -> Sequence[object]:
        values: dict[str, object] = {
            **self._suite.parameters,
            **{name: staged.folder / f"{name}.txt" for name in ("associations", "calibration")},
            "sequence": staged.folder,
            "output": folder / "trajectory.txt",
            "sensor": staged.rig.sensor,
            "settings": write_settings(staged, self._tuned, folder / "settings.yaml", version=2),
            "vocabulary": find_vocabulary(self._suite.vocabulary) if "vocabulary" in self._used else "",
        }
        return [_PLACEHOLDER.sub(lambda match: str(values[match[1]]), word) for word in self._words]

    def saved(self, staged: Staged, folder: Path, log: str) -> bool:
        return False  # a program may write its trajectory as it goes

    def collect(self, staged: Staged, folder: Path, log: str, ended: Exit) -> Estimate:
        if ended.code in (126, 127):
            raise SetupError(f"{self._program}: it could not start ({log.strip()[-160:]}); check the command")
        if ended.code != 0:
            return died(ended)
        if (file := LocalPath(folder / "trajectory.txt")).stat() is None:
            raise SetupError(
                f"{self._program}: it succeeded without writing {{output}}; if it is lost, write an empty file"
            )
        track = parse_track(Table.read(file))
        if not track.stamped:
            if len(track) != len(staged.times):
                raise SetupError(
                    f"{self._program}: {len(track)} KITTI poses for {len(staged.times)} frames; write TUM's form"
                )
            track = replace(track, times=staged.times, stamped=True)
        return Estimate(track, None if len(track) else "never initialised", keyframes=self._suite.keyframes)
