"""EuRoC's ASL layout: a folder for each sensor, with data.csv and sensor.yaml."""

import posixpath
import re
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError

from ...errors import RecordingError, one_line
from ...storage import Entry, Location
from ..geometry import Calibration, Trajectory, is_rigid
from ..naming import rig_of
from ..recording import Stream
from ..text import Table
from .dataset import Dataset, DatasetLists, files_by_folder

BODY = "body"
_MOST_YAML = 1 << 16  # characters
_TRUTHS = ("state_groundtruth_estimate0", "vicon0", "mocap0")
_LIST = re.compile(r"(.*/)?((?:cam|depth)\d+)/data\.csv", re.IGNORECASE | re.DOTALL)


def read_trajectory(table: Table, body: str) -> Trajectory:
    """Rows of nanoseconds, x, y, z, qw, qx, qy, qz, and more."""
    from ..poses import tidy

    times, values = table.timed(1, 7, exact=False)
    return tidy(times, values[:, [0, 1, 2, 4, 5, 6, 3]], body)


def _sensor(table: Table | None) -> tuple[Calibration | None, np.ndarray | None]:
    """A sensor's intrinsics, and T_BS: its coordinates to the body's."""
    if table is None:
        return None, None
    try:
        if len(table.text) > _MOST_YAML or re.search(r"^[^#\n]*?&\w", table.text, re.MULTILINE | re.ASCII):
            raise ValueError("it is over 64 KB, or has anchors")  # with which a few lines can stand for gigabytes
        fields: Any = YAML(typ="safe").load(re.sub(r"(?m)^%.*", "", table.text))  # OpenCV's %YAML:1.0 is not YAML
        mount = np.array(fields["T_BS"]["data"], float).reshape(4, 4) if "T_BS" in fields else None
        if mount is not None and not is_rigid(mount):
            raise ValueError("T_BS is not a rigid transform")
        if "intrinsics" not in fields:
            return None, mount
        fx, fy, cx, cy = map(float, fields["intrinsics"])
        distortion = tuple(map(float, fields.get("distortion_coefficients") or ()))
        model = "equidistant" if str(fields.get("distortion_model")).lower().startswith("equi") else "radtan"
        if not (np.isfinite([fx, fy, cx, cy, *distortion]).all() and min(fx, fy) > 0):
            raise ValueError("the intrinsics are not a camera's")
    except (YAMLError, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = one_line(error, 120)
        raise RecordingError(f"{table.file}: not a sensor description ({cause}); compare it with EuRoC's") from error
    return Calibration(fx, fy, cx, cy, distortion if any(distortion) else (), model), mount


def _describe(dataset: Dataset, poses: bool) -> DatasetLists:
    description, base = DatasetLists(), ""
    for file in dataset.files:
        if match := _LIST.fullmatch(posixpath.relpath(file.name, dataset.name or ".")):
            base, name = match[1] or "", match[2]
            calibration, mount = _sensor(dataset.table(f"{base}{name}/sensor.yaml"))
            mounts = {} if mount is None else {BODY: mount}
            stream = Stream(
                name, name.lower().startswith("cam"), rig_of(name), calibration, coordinates=name, mounts=mounts
            )
            rows = Table.read(dataset.root / file.name).files(1)
            description.streams.append((stream, [(time, f"{base}{name}/data/{path}") for time, path in rows]))
    for name in _TRUTHS if poses else ():
        if table := dataset.table(f"{base}{name}/data.csv"):
            from ..poses import carried

            _, mount = _sensor(dataset.table(f"{base}{name}/sensor.yaml"))
            to_sensor = np.eye(4) if mount is None else np.linalg.inv(mount)
            description.trajectories[name] = carried(read_trajectory(table, name), to_sensor, BODY)
    return description


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[Dataset]:
    sensors = {(match[1] or "").rstrip("/") for name in files if (match := _LIST.fullmatch(name))}
    folders = sorted(re.sub(r"(^|/)mav0$", "", folder) for folder in sensors)
    return [Dataset("euroc", root, name, own, _describe) for name, own in files_by_folder(files, folders).items()]
