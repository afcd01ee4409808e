"""KITTI odometry: sequences/NN with image_0 to image_3, times.txt and calib.txt, and poses/NN.txt two levels up."""

import posixpath
import re

import numpy as np

from ...errors import RecordingError
from ...storage import Entry, Location
from ..geometry import Calibration, Trajectory, is_rigid
from ..recording import Stream
from ..text import Table
from .dataset import Dataset, DatasetLists, files_by_folder

BODY = "image_0"  # the poses are those of the left grey camera


def read_poses(table: Table) -> np.ndarray:
    """Rows of a 3×4 matrix, as (N, 7)."""
    from ..poses import from_matrices

    matrices = np.reshape([table.numbers(line, fields, 12) for line, _, fields in table.lines()], (-1, 3, 4))
    if not is_rigid(matrices):
        raise RecordingError(f"{table.file}: these rows are not poses; write each 3×4 matrix row by row on one line")
    return from_matrices(matrices)


def _projections(table: Table | None) -> dict[int, np.ndarray]:
    projections = {}
    for line, text in enumerate(table.text.splitlines() if table else (), 1):
        if table and (match := re.match(r"\W*P([0-3])[\s:,;]+(.*)", text, re.IGNORECASE)):
            projection = np.reshape(table.numbers(line, re.split(r"[\s,;]+", match[2].strip()), 12), (3, 4))
            if not ((np.abs(projection) < 1e12).all() and np.linalg.det(projection[:, :3]) > 0):
                raise table.error(line, "this is not a camera's projection")
            projections[int(match[1])] = projection
    return projections


def _stream(camera: int, projections: dict[int, np.ndarray]) -> Stream:
    """P = K [I | t], where t takes camera 0's coordinates to this one's."""
    name, rig = f"image_{camera}", "colour" if camera > 1 else "grey"
    if (p := projections.get(camera)) is None:
        return Stream(name, True, rig, coordinates=name)
    mount = np.eye(4)
    mount[:3, 3] = -np.linalg.solve(p[:, :3], p[:, 3])
    baseline = (projections.get(camera - camera % 2, p)[0, 3] - p[0, 3]) / p[0, 0]
    calibration = Calibration(*p[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(), baseline=float(baseline))
    return Stream(name, True, rig, calibration, coordinates=name, mounts={BODY: mount})


def _describe(dataset: Dataset, poses: bool) -> DatasetLists:
    listing, folder = dataset.table("times.txt"), dataset.root / dataset.name
    assert listing is not None
    times, _ = listing.timed(10**9, 0, exact=True)
    projections = _projections(dataset.table("calib.txt"))
    description = DatasetLists()
    for camera in range(4):
        if images := dataset.inside(f"image_{camera}"):
            ending = posixpath.splitext(images[0])[1]
            rows = [(time, f"image_{camera}/{number:06}{ending}") for number, time in enumerate(times.tolist())]
            description.streams.append((_stream(camera, projections), rows))

    truth = dataset.table("poses.txt") or dataset.table(f"../../poses/{folder.name}.txt")
    outside = folder.parent.parent / "poses" / f"{folder.name}.txt"
    if truth is None and folder.parent.name == "sequences" and outside.stat():
        truth = Table.read(outside)
        description.beside[posixpath.join(dataset.name, "poses.txt")] = truth.text.encode()
    if poses and truth:
        found = read_poses(truth)
        if len(found) < len(times):
            raise RecordingError(
                f"{truth.file}: {len(found)} poses for {len(times)} frames; there must be one for each"
            )
        description.trajectories["poses"] = Trajectory(times, found[: len(times)], BODY)
    return description


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[Dataset]:
    with_images = {match[1] or "" for name in files if (match := re.fullmatch(r"(?:(.*)/)?image_[0-3]/[^/]+", name))}
    lists = (posixpath.split(name) for name in files)
    folders = [folder for folder, base in lists if base.lower() == "times.txt" and folder in with_images]
    found = []
    for name, own in files_by_folder(files, folders).items():
        truth = files.get(posixpath.normpath(f"{name}/../../poses/{posixpath.basename(name)}.txt"))
        found.append(Dataset("kitti", root, name, own + ([truth] if truth else []), _describe))
    return found
