"""A room that Tapetum renders itself: an RGB-D sequence whose ground truth is exact."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from .codecs import png
from .enhance.darken import darken
from .scenes import draw_mural
from .sources.datasets.tum import DEPTH_METRES
from .sources.geometry import Calibration
from .sources.text import seconds

WIDTH, HEIGHT, RATE = 480, 360, 15
LENS = Calibration(400, 400, 239.5, 179.5)
_TEXELS = 200  # a metre
# Each surface is square to an axis: that axis, its place on it, and its bounds on the other two. y points down.
_SURFACES = [
    (2, 2.8, (-3, 3), (-2, 1)),
    (1, 1.0, (-3, 3), (-1, 3)),
    (0, -2.2, (-2, 1), (-1, 3)),
    (0, 2.2, (-2, 1), (-1, 3)),
    (2, 1.7, (-1.1, -0.4), (-0.1, 1)),
    (2, 2.1, (0.5, 1.2), (-0.6, 1)),
]


def camera_pose(time: float) -> np.ndarray:
    """x, y, z, qx, qy, qz, qw of a camera that sways through the room."""
    turn = Rotation.from_euler("yx", [0.25 * np.sin(0.7 * time), -0.1 + 0.05 * np.sin(1.1 * time)])
    return np.array(
        [0.5 * np.sin(0.9 * time), 0.1 * np.sin(1.7 * time), 0.3 * (1 - np.cos(0.8 * time)), *turn.as_quat()]
    )


class Room:
    """A textured room that can be rendered from any pose."""

    def __init__(self) -> None:
        sides = ((round(_TEXELS * (high - low)) for low, high in (v, u)) for _, _, u, v in _SURFACES)
        self._murals = [draw_mural(100 + seed, *size) for seed, size in enumerate(sides)]
        columns, rows = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
        self._rays = np.stack([(columns - LENS.cx) / LENS.fx, (rows - LENS.cy) / LENS.fy, np.ones_like(rows)])

    def render(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lit colour image, and depth in metres."""
        rays = np.einsum("ij,jhw->ihw", Rotation.from_quat(pose[3:]).as_matrix(), self._rays).astype(np.float32)
        colour, depth = np.zeros((HEIGHT, WIDTH, 3), np.uint8), np.full((HEIGHT, WIDTH), 1e3, np.float32)
        origin = pose[:3].tolist()
        for (axis, place, *bounds), mural in zip(_SURFACES, self._murals, strict=True):
            distance = (place - origin[axis]) / (rays[axis] + 1e-9)
            others = [other for other in range(3) if other != axis]
            u, v = (
                (origin[k] + distance * rays[k] - low) * _TEXELS for k, (low, _) in zip(others, bounds, strict=True)
            )
            hit = (
                (distance > 0) & (distance < depth) & (u >= 0) & (v >= 0) & (u < mural.shape[1]) & (v < mural.shape[0])
            )
            cv2.copyTo(
                cv2.remap(mural, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), hit.view(np.uint8), colour
            )
            np.copyto(depth, distance, where=hit)
        return colour, depth

    def sequence(self, frames: int, exposure: float | None) -> Iterator[tuple[str, bytes]]:
        """The files of a TUM folder, lit or at this fraction of the light."""
        times = [seconds(1000 * 10**9 + round(10**6 * index / RATE) * 1000) for index in range(frames)]
        poses = [camera_pose(float(time) - 1000) for time in times]
        for index, (time, pose) in enumerate(zip(times, poses, strict=True)):
            colour, depth = self.render(pose)
            yield (
                f"rgb/{time}.png",
                png.write(darken(colour, exposure, np.random.default_rng(index)) if exposure else colour),
            )
            yield (
                f"depth/{time}.png",
                png.write(np.where(depth < 13, np.rint(depth / DEPTH_METRES), 0).astype(np.uint16)),
            )
        texts = {name: [f"{time} {name}/{time}.png" for time in times] for name in ("depth", "rgb")}
        texts["groundtruth"] = [
            f"{time} {' '.join(f'{v:.9f}' for v in pose)}" for time, pose in zip(times, poses, strict=True)
        ]
        texts["calibration"] = [f"{LENS.fx} {LENS.fy} {LENS.cx} {LENS.cy}"]
        for name, lines in texts.items():
            yield f"{name}.txt", "".join(f"{line}\n" for line in lines).encode()
