"""The settings file and vocabulary that both ORB-SLAM versions take."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...sources.datasets.tum import DEPTH_METRES
from ...sources.geometry import Calibration
from ..rig import Rig
from ..stage import Staged
from ..vocabulary import generated_vocabulary
from .engine import SetupError

# The engines exit if a value has the wrong type, so each parameter takes that of its default.
TUNABLE: dict[str, float] = {
    "ORBextractor.nFeatures": 1000,
    "ORBextractor.scaleFactor": 1.2,
    "ORBextractor.nLevels": 8,
    "ORBextractor.iniThFAST": 20,
    "ORBextractor.minThFAST": 7,
    "ThDepth": 40.0,
}
_VIEWER = {
    "KeyFrameSize": 0.05,
    "KeyFrameLineWidth": 1.0,
    "GraphLineWidth": 0.9,
    "PointSize": 2.0,
    "CameraSize": 0.08,
    "CameraLineWidth": 3.0,
    "ViewpointX": 0.0,
    "ViewpointY": -0.7,
    "ViewpointZ": -1.8,
    "ViewpointF": 500.0,
}
_RGBD_BASELINE = 0.075  # metres, as a Kinect's; with ThDepth it says how far depth is trusted


def tuned(parameters: Mapping[str, float]) -> dict[str, float]:
    """Parameters by their full names; the part after the dot is enough, in any case."""
    names = {alias.lower(): name for name in TUNABLE for alias in (name, name.rpartition(".")[2])}
    result = {}
    for given, value in parameters.items():
        if (name := names.get(given.lower())) is None:
            [close] = difflib.get_close_matches(given.lower(), names, 1, 0)
            raise InputError(f"{given}: ORB-SLAM has no such parameter; the nearest is {names[close]}")
        if value <= 0 or type(TUNABLE[name])(value) != value:
            raise InputError(f"{name} = {value}: not usable; give a positive number like {TUNABLE[name]}")
        result[name] = type(TUNABLE[name])(value)
    return result


def _matrix(values: np.ndarray, kind: str) -> str:
    rows, columns = values.shape
    return f"!!opencv-matrix\n  rows: {rows}\n  cols: {columns}\n  dt: {kind}\n  data: {values.ravel().tolist()}"


def _camera(prefix: str, lens: Calibration) -> dict[str, object]:
    names = ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
    values = (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion, 0, 0, 0, 0, 0)
    return {f"{prefix}.{name}": float(value) for name, value in zip(names, values, strict=False)}


def _version_2(rig: Rig, baseline: float) -> dict[str, object]:
    values = _camera("Camera", rig.lens) | {"Camera.bf": baseline * rig.lens.fx, "DepthMapFactor": 1 / DEPTH_METRES}
    for side, shift in (("LEFT", 0), ("RIGHT", -baseline)) if rig.sensor == "stereo" else ():
        # stereo_euroc rectifies its frames, and these already are.
        k = rig.lens.matrix()
        matrices = {"K": k, "D": np.zeros((1, 5)), "R": np.eye(3), "P": k @ np.c_[np.eye(3), [shift, 0, 0]]}
        values |= {f"{side}.{name}": _matrix(matrix, "d") for name, matrix in matrices.items()}
        values |= {f"{side}.width": rig.size[0], f"{side}.height": rig.size[1]}
    return values


def _version_3(rig: Rig, baseline: float, depth: float) -> dict[str, object]:
    values = _camera("Camera1", rig.lens) | {"File.version": '"1.0"', "Camera.type": '"PinHole"'}
    values |= {"Stereo.b": baseline, "Stereo.ThDepth": depth, "RGBD.DepthMapFactor": 1 / DEPTH_METRES}
    if rig.sensor == "stereo":  # as two pinholes side by side, because the type "Rectified" crashes it
        beside = np.eye(4)
        beside[0, 3] = baseline
        values |= _camera("Camera2", rig.lens) | {"Stereo.T_c1_c2": _matrix(beside, "f")}
    return values


def write_settings(staged: Staged, parameters: Mapping[str, float], file: Path, *, version: int) -> Path:
    rig, tuning = staged.rig, TUNABLE | dict(parameters)
    baseline = rig.lens.baseline or _RGBD_BASELINE
    values = {
        **(_version_2(rig, baseline) if version == 2 else _version_3(rig, baseline, tuning["ThDepth"])),
        "Camera.width": rig.size[0],
        "Camera.height": rig.size[1],
        "Camera.fps": max(1, round(staged.rate)),
        "Camera.RGB": 0,
        **tuning,
        **{f"Viewer.{name}": value for name, value in _VIEWER.items()},
    }
    file.write_text("%YAML:1.0\n" + "".join(f"{name}: {value}\n" for name, value in values.items()))
    return file


def find_vocabulary(given: str | None, *usual: Path) -> Path:
    """The one named, else the one at TAPETUM_ORBVOC or in a usual place, else a generated one."""
    if named := given or os.environ.get("TAPETUM_ORBVOC"):
        file = Path(os.path.expanduser(named)).resolve()
        if file.is_file():
            with file.open("rb") as stream:
                if len(header := stream.readline(40).split()) == 4 and all(word.isdigit() for word in header):
                    return file
        raise SetupError(f"{file}: not an ORB vocabulary; name an unpacked ORBvoc.txt")
    return next((file for file in usual if file.is_file()), None) or generated_vocabulary()


def vocabulary_name(file: Path) -> str:
    return f"{file.name} ({file.stat().st_size} bytes)"
