"""Dark inputs of every kind, drawn from seeds."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from tapetum.ops.enhance.darken import darken
from tapetum.ops.room import camera_pose
from tapetum.ops.scenes import draw_warehouse

IMAGE = "sensor_msgs/msg/Image"


def dark_frames(width: int, height: int, count: int = 16) -> list[np.ndarray]:
    return [darken(draw_warehouse(seed, height, width), 1 / 100, np.random.default_rng(seed)) for seed in range(count)]


def write_folder(folder: Path, frames: Sequence[np.ndarray], count: int, suffix: str = "png") -> Path:
    """The frames in turn, linked under `count` names."""
    folder.mkdir(parents=True)
    for index in range(count):
        if index < len(frames):
            cv2.imwrite(str(folder / f"{index:06}.{suffix}"), frames[index])
        else:
            os.link(folder / f"{index % len(frames):06}.{suffix}", folder / f"{index:06}.{suffix}")
    return folder


def dark_folder(folder: Path, count: int, width: int, height: int, suffix: str = "png") -> Path:
    return write_folder(folder, dark_frames(width, height, min(16, count)), count, suffix)


def write_bag(path: Path, frames: Sequence[np.ndarray], count: int) -> Path:
    """Raw `rgb8` at 30 Hz."""
    from rosbags.rosbag1 import Writer
    from rosbags.typesys import Stores, get_typestore

    store, (height, width, _) = get_typestore(Stores.ROS1_NOETIC), frames[0].shape
    with Writer(path) as writer:
        camera = writer.add_connection("/camera/image_raw", IMAGE, typestore=store)
        for index in range(count):
            time = 10**18 + index * 10**9 // 30
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = store.types["std_msgs/msg/Header"](index, stamp, "camera")
            pixels = frames[index % len(frames)][..., ::-1].ravel()
            image = store.types[IMAGE](header, height, width, "rgb8", 0, 3 * width, pixels)
            writer.write(camera, time, store.serialize_ros1(image, IMAGE))
    return path


def write_video(path: Path, frame_at: Callable[[int], np.ndarray | None]) -> Path:
    """H.264 with the settings that Tapetum writes it with, and a keyframe each second."""
    import av

    with av.open(str(path), "w") as out:
        stream, index = out.add_stream("libx264", 30, {"crf": "15", "preset": "veryfast", "bf": "0", "g": "30"}), 0
        while (frame := frame_at(index)) is not None:
            if not index:
                stream.height, stream.width = frame.shape[:2]
            out.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
            index += 1
        out.mux(stream.encode())
    return path


def write_trajectory(path: Path, count: int, step: float, noise: float = 0) -> Path:
    times = 1000 + step * np.arange(count)
    lap = np.array([camera_pose(time) for time in np.linspace(0, 60, min(count, 2000))])
    poses = lap[np.arange(count) % len(lap)]
    poses[:, :3] += np.random.default_rng(0).normal(0, noise, (count, 3))
    np.savetxt(path, np.column_stack([times, poses]), "%.6f")
    return path


def write_sequence(folder: Path, count: int) -> Path:
    """A monocular TUM folder of tiny frames, and beside it `estimate.txt` for a stand-in engine to copy."""
    write_folder(folder / "rgb", dark_frames(32, 24, 4), count)
    (folder / "rgb.txt").write_text("".join(f"{1000 + n / 10:.6f} rgb/{n:06}.png\n" for n in range(count)))
    (folder / "calibration.txt").write_text("30 30 16 12\n")
    write_trajectory(folder / "groundtruth.txt", count, 0.1)
    write_trajectory(folder.parent / "estimate.txt", count, 0.1, noise=0.01)
    return folder
