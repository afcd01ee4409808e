"""Folders of references and queries to measure place recognition on."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from tapetum.ops.training.views import look, relight, viewpoint

CAMERA = (640, 360)


class PlaceSet(NamedTuple):
    references: Path
    queries: Path
    truth: dict[str, Any]  # arguments of `index_eval`


def _read(folder: Path) -> list[np.ndarray]:
    return [cv2.imread(str(file)) for file in sorted(folder.iterdir())]


def _write(folder: Path, frames: list[np.ndarray]) -> Path:
    folder.mkdir(parents=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number:03}.png"), frame)
    return folder


def _darkened(frames: list[np.ndarray]) -> list[np.ndarray]:
    """value^1.3 × 0.015, with noise of 2 grey levels. A grey frame gets one channel of noise."""
    rng = np.random.default_rng(0)
    frames = [frame[..., 0] if np.array_equal(frame[..., 0], frame[..., 2]) else frame for frame in frames]
    noisy = ((frame / 255) ** 1.3 * 0.015 * 255 + rng.normal(0, 2, frame.shape) for frame in frames)
    return [np.rint(frame).clip(0, 255).astype(np.uint8) for frame in noisy]


def gardens_point(data: Path, folder: Path) -> dict[str, PlaceSet]:
    dark = _write(folder / "darkened", _darkened(_read(data / "night_right")))
    return {
        "night, day_right": PlaceSet(data / "day_right", data / "night_right", {}),
        "night, day_left": PlaceSet(data / "day_left", data / "night_right", {}),
        "darkened, day_left": PlaceSet(data / "day_left", dark, {}),
    }


def validation(photographs: Path, clips: list[Path], folder: Path) -> dict[str, PlaceSet]:
    """Each quarter of 30 held-back photographs is a place, and so is every fourth frame of a clip.

    Queries are shifted views by lamplight; in a clip, of the frames halfway between, and right within 10 frames.
    """
    rng = np.random.default_rng(1)
    references, queries, positions = [], [], []

    def add(first: np.ndarray, second: np.ndarray, window: tuple, position: int) -> None:
        references.append(look(first, viewpoint(window, rng), CAMERA))
        queries.append(relight(look(second, viewpoint(window, rng, 0.3), CAMERA), rng))
        positions.append((position, 0))

    for photograph in [image for image in _read(photographs) if image.shape[1] > image.shape[0]][:30]:
        for left, top in ((0.05, 0.05), (0.45, 0.05), (0.05, 0.45), (0.45, 0.45)):
            add(photograph, photograph, (left, top, 0.5, 0.5), 100 * len(positions))
    for clip in clips:
        frames, start = _read(clip), 100 * len(positions)
        for number in range(0, len(frames) - 2, 4):
            add(frames[number], frames[number + 2], (0.1, 0.15, 0.8, 0.7), start + number)
    truth = {"radius": 10, "index_positions": folder / "references.txt", "positions": folder / "queries.txt"}
    np.savetxt(truth["index_positions"], positions)
    np.savetxt(truth["positions"], np.add(positions, (2, 0)))
    stored = _write(folder / "references", references)
    return {
        "validation, lamplit": PlaceSet(stored, _write(folder / "lamplit", queries), truth),
        "validation, darkened": PlaceSet(stored, _write(folder / "dark", _darkened(queries)), truth),
    }
