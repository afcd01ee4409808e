"""The user's build of ORB-SLAM2's stock example programs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...options import EngineOptions
from ...sources.text import Table
from ...storage import LocalPath
from ..process import Exit
from ..stage import Staged
from ..track import Track, parse_track
from .engine import Estimate, SetupError, SlamEngine, died, fingerprint
from .orb_settings import find_vocabulary, tuned, vocabulary_name, write_settings

# stereo_kitti would do for rectified pairs, but it saves lost frames as if tracked, and without their times.
_PROGRAMS = {"rgbd": ("RGB-D", "rgbd_tum"), "mono": ("Monocular", "mono_tum"), "stereo": ("Stereo", "stereo_euroc")}
_BROKEN = {
    r"error while loading shared libraries.*": "rebuild it, or set LD_LIBRARY_PATH",
    r"(Failed to open X display|could not connect to display|cannot open display|No window handler).*": (
        "install Xvfb, with which Tapetum gives it a display"
    ),
    r"Wrong path to vocabulary.*|Vocabulary loading failure.*": "name an unpacked ORBvoc.txt",
}


class OrbSlam2(SlamEngine):
    """ORB-SLAM2's example programs, as the user built them."""

    name = "orbslam2"
    needs_display = True
    may_write_input = False

    def __init__(self, spec: EngineOptions) -> None:
        if not (home := os.environ.get("TAPETUM_ORBSLAM2")):
            raise SetupError(
                "orbslam2 is not set up; point TAPETUM_ORBSLAM2 at the folder of rgbd_tum, or the checkout"
            )
        self._home = Path(os.path.expanduser(home)).resolve()
        self._parameters, self._given_vocabulary = tuned(spec.parameters), spec.vocabulary

    def _program(self, sensor: str) -> Path:
        folder, name = _PROGRAMS[sensor]
        for place in (self._home, self._home / "Examples" / folder, self._home / folder, self._home.parent / folder):
            if (place / name).is_file() and os.access(place / name, os.X_OK):
                return place / name
        raise SetupError(
            f"{self._home}: no program {name} here; build ORB-SLAM2's examples, or correct TAPETUM_ORBSLAM2"
        )

    def _vocabulary(self) -> Path:
        places = [self._home, *self._home.parents[:2]]
        return find_vocabulary(self._given_vocabulary, *(place / "Vocabulary/ORBvoc.txt" for place in places))

    def build(self, sensor: str) -> str:
        program = self._program(sensor)
        libraries = [place / "lib/libORB_SLAM2.so" for place in program.parents[:3]]
        code = fingerprint([program, *filter(Path.is_file, libraries)])
        return f"{program.name} {code}, {vocabulary_name(self._vocabulary())}"

    def prepare(self, staged: Staged, folder: Path) -> Sequence[object]:
        settings = write_settings(staged, self._parameters, folder / "settings.yaml", version=2)
        inputs = {"rgbd": ["", "associations.txt"], "mono": [""], "stereo": ["rgb", "right", "times.txt"]}
        sensor = staged.rig.sensor
        return [self._program(sensor), self._vocabulary(), settings, *(staged.folder / name for name in inputs[sensor])]

    def _result(self, staged: Staged, folder: Path) -> Path:
        return folder / ("KeyFrameTrajectory.txt" if staged.rig.sensor == "mono" else "CameraTrajectory.txt")

    def saved(self, staged: Staged, folder: Path, log: str) -> bool:
        return "trajectory saved!" in log and self._result(staged, folder).exists()

    def collect(self, staged: Staged, folder: Path, log: str, ended: Exit) -> Estimate:
        file = self._result(staged, folder)
        if self.saved(staged, folder, log) or (ended.code == 0 and file.exists()):
            track = parse_track(Table.read(LocalPath(file)))
        elif "median tracking time" in log and ended.code is not None:
            track = Track.empty()  # it saw every frame, then fell over saving a map that does not exist
        else:
            for pattern, remedy in _BROKEN.items():
                if match := re.search(pattern, log):
                    raise SetupError(f"{self._program(staged.rig.sensor)}: {match[0].strip()[:160]}; {remedy}")
            return died(ended)
        if len(track):
            return Estimate(track, keyframes=staged.rig.sensor == "mono")
        # A map that is lost soon after it is made is thrown away.
        return Estimate(track, "lost" if "Track lost soon after" in log else "never initialised")
