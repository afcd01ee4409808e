"""ORB-SLAM3 on a staged sequence. A program of its own, because the library can exit or crash its process.

Arguments: VOCABULARY SETTINGS rgbd|mono|stereo SEQUENCE. It writes into the working folder.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np


def _quaternion(rotation: np.ndarray) -> list[float]:
    vector = cv2.Rodrigues(np.ascontiguousarray(rotation, float))[0].ravel()
    angle = float(np.linalg.norm(vector))
    return [*(vector * np.sinc(angle / (2 * np.pi)) / 2), np.cos(angle / 2)]


def _read(file: Path) -> np.ndarray:
    if (pixels := cv2.imread(str(file), cv2.IMREAD_UNCHANGED)) is None:
        raise SystemExit(f"{file.resolve()}: cannot be read")
    if file.parent.name == "depth":
        return pixels.astype(np.float32)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if pixels.ndim == 3 else pixels


def run(vocabulary: str, settings: str, sensor: str, sequence: Path) -> None:
    orb: Any = __import__("pyorbslam3")
    kind, folders = {
        "rgbd": ("RGBD", ["rgb", "depth"]),
        "mono": ("MONOCULAR", ["rgb"]),
        "stereo": ("STEREO", ["rgb", "right"]),
    }[sensor]
    slam = orb.Slam(vocabulary, settings, getattr(orb.Sensor, kind), use_viewer=False)
    track = getattr(slam, f"track_{kind.lower()}")
    stamps = (sequence / "times.txt").read_text().split()
    live, current_map = [], 0
    for stamp, following in zip(stamps, [*stamps[1:], stamps[-1]], strict=True):
        began = time.monotonic()
        result = track(*(_read(sequence / folder / f"{stamp}.png") for folder in folders), int(stamp) / 1e9)
        if result.state == orb.TrackingState.OK and result.pose_valid:
            live.append([int(stamp) / 1e9, current_map, *result.pose_wc[:3, 3], *_quaternion(result.pose_wc[:3, :3])])
        elif result.state != orb.TrackingState.RECENTLY_LOST:
            current_map += 1
        # Mapping runs beside tracking and needs the time that a live camera would give it.
        time.sleep(max(0, min(1, (int(following) - int(stamp)) / 1e9) - (time.monotonic() - began)))
    np.save("live.npy", np.reshape(live, (-1, 9)))
    slam.shutdown()
    if live:  # saving an empty atlas crashes
        slam.save_trajectory_euroc("final.txt")
    Path("saved").touch()
    os._exit(0)  # the library's threads are never joined


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
