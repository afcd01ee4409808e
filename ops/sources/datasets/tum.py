"""TUM RGB-D folders, and ETH3D's, which add calibration files and a second camera."""

import posixpath
import re
from collections.abc import Iterable

import numpy as np

from ...errors import RecordingError
from ...storage import Entry, Location
from ..geometry import Calibration, Trajectory, is_rigid
from ..recording import Stream
from ..text import Table, seconds
from .dataset import Dataset, DatasetLists, files_by_folder

DEPTH_METRES = 1 / 5000
# The benchmark ships no calibration files; these are the values on its file formats page.
_FREIBURG = {
    "1": Calibration(517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": Calibration(520.9, 521.0, 325.1, 249.7, (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": Calibration(535.4, 539.2, 320.1, 247.6),
}


def read_trajectory(table: Table, body: str) -> Trajectory:
    """Rows of seconds, x, y, z, qx, qy, qz, qw."""
    from ..poses import tidy

    return tidy(*table.timed(10**9, 7, exact=True), body)


def image_list(folder: str, rows: Iterable[tuple[int, str]]) -> list[str]:
    """The lines of rgb.txt or its like, from times and paths. mono_tum always skips the first three."""
    opening = [f"# {folder} images", "# written by Tapetum", "# timestamp filename"]
    return [*opening, *(f"{seconds(time)} {path}" for time, path in rows)]


def _calibration(table: Table | None) -> Calibration | None:
    if table is None:
        return None
    values = table.values()
    if len(values) not in (4, 8, 9, 12) or not (np.isfinite(values).all() and min(values[:2]) > 0):
        raise RecordingError(
            f"{table.file}: not a calibration; write fx fy cx cy, then k1 k2 p1 p2 k3 if there are any"
        )
    fx, fy, cx, cy, *distortion = values
    return Calibration(fx, fy, cx, cy, tuple(distortion), "equidistant" if "equidistant" in table.text else "radtan")


def _second_camera(dataset: Dataset, first: list[tuple[int, str]]) -> tuple[Stream, list[tuple[int, str]]]:
    """ETH3D's rgb2 has no list: its files are named as rgb's. Its extrinsics take camera 2 to camera 1."""
    mounts = {}
    if table := dataset.table("extrinsics_1_2.txt"):
        if len(values := table.values()) not in (12, 16) or not is_rigid(np.reshape(values[:12], (3, 4))):
            raise RecordingError(f"{table.file}: not a rigid 3×4 transform; write its 12 numbers row by row")
        mounts["rgb"] = np.reshape([*values[:12], 0, 0, 0, 1], (4, 4))
    rows = [(time, f"rgb2/{posixpath.basename(path)}") for time, path in first] if dataset.inside("rgb2") else []
    calibration = _calibration(dataset.table("calibration2.txt"))
    return Stream("rgb2", True, "rgb", calibration, coordinates="rgb2", mounts=mounts), rows


def _describe(dataset: Dataset, poses: bool) -> DatasetLists:
    listing, depths = dataset.table("rgb.txt"), dataset.table("depth.txt")
    assert listing is not None
    calibration = _calibration(dataset.table("calibration.txt"))
    # The list's opening comment names the camera too, and still does after the folder is renamed.
    clues = f"{listing.text[:200]} {(dataset.root / dataset.name).name}"
    if calibration is None and (camera := re.search(r"(?:freiburg|(?<![a-z])fr)([123])", clues, re.IGNORECASE)):
        calibration = _FREIBURG[camera[1]]
    rows = listing.files(10**9)
    description = DatasetLists(
        [
            (Stream("rgb", True, "rgb", calibration, coordinates="rgb", mounts={"rgb": np.eye(4)}), rows),
            _second_camera(dataset, rows),
            (Stream("depth", False, None, calibration, DEPTH_METRES, "rgb"), depths.files(10**9) if depths else []),
        ]
    )
    if poses and (truth := dataset.table("groundtruth.txt")):
        description.trajectories["groundtruth"] = read_trajectory(truth, "rgb")
    return description


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[Dataset]:
    folders = [posixpath.dirname(name) for name in files if posixpath.basename(name).lower() == "rgb.txt" and not alone]
    return [
        Dataset("eth3d" if posixpath.join(name, "calibration.txt") in files else "tum", root, name, own, _describe)
        for name, own in files_by_folder(files, folders).items()
    ]
