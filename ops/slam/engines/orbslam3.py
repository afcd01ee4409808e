"""ORB-SLAM3 through the pyorbslam3 wheel, so that real SLAM runs with no C++ build."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ...options import EngineOptions
from ...sources.text import Table
from ...storage import LocalPath
from ..process import Exit
from ..stage import Staged
from ..track import Track, nearest
from .engine import Estimate, SetupError, SlamEngine, died
from .orb_settings import find_vocabulary, tuned, vocabulary_name, write_settings

LIBRARIES = "libopengl0 libegl1 libglx0 libsm6 libx11-6 libxext6"


class OrbSlam3(SlamEngine):
    """ORB-SLAM3 from its Python wheel, in a process of its own."""

    name = "orbslam3"
    needs_display = False
    may_write_input = False

    def __init__(self, spec: EngineOptions) -> None:
        self._parameters, self._vocabulary = tuned(spec.parameters), spec.vocabulary

    def build(self, sensor: str) -> str:
        if importlib.util.find_spec("pyorbslam3") is None:
            raise SetupError(
                "no SLAM engine is set up; install Tapetum's `slam` extra (Linux x86_64), or set TAPETUM_ORBSLAM2"
            )
        return f"pyorbslam3 {version('pyorbslam3')}, {vocabulary_name(find_vocabulary(self._vocabulary))}"

    def prepare(self, staged: Staged, folder: Path) -> Sequence[object]:
        settings = write_settings(staged, self._parameters, folder / "settings.yaml", version=3)
        program = Path(__file__).with_name("orbslam3_program.py")
        return [
            sys.executable,
            "-P",
            program,
            find_vocabulary(self._vocabulary),
            settings,
            staged.rig.sensor,
            staged.folder,
        ]

    def saved(self, staged: Staged, folder: Path, log: str) -> bool:
        return (folder / "saved").exists()

    def collect(self, staged: Staged, folder: Path, log: str, ended: Exit) -> Estimate:
        if "ImportError" in log:
            cause = log.rpartition("ImportError: ")[2].splitlines()[0]
            raise SetupError(f"pyorbslam3 cannot load ({cause}); on Debian or Ubuntu, install {LIBRARIES}")
        if not (folder / "live.npy").exists():
            return died(ended)
        live = np.load(folder / "live.npy")  # each tracked frame's time, its map, and its pose at that moment
        if not len(live):
            return Estimate(Track.empty(), "never initialised")
        times, maps = live[:, 0], live[:, 1].astype(int)
        final = folder / "final.txt"
        rows = Table.read(LocalPath(final)).matrix() if self.saved(staged, folder, log) and final.exists() else live[:0]
        if len(rows):
            # The optimised poses of the largest map, merges included. Frames saved while lost are left out.
            frames = nearest(rows[:, 0] / 1e9, times)
            tracked = np.abs(times[frames] - rows[:, 0] / 1e9) < 1e-4
            frames, first = np.unique(frames[tracked], return_index=True)
            poses = rows[tracked][first, 1:]
        else:
            frames = np.flatnonzero(maps == np.bincount(maps).argmax())
            poses = live[frames, 2:]
        others = len(set(maps) - set(maps[frames]))
        return Estimate(Track(times[frames], poses), other_maps=others, benign_crash=not len(rows))
