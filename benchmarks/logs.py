"""One large ROS 1 bag, beside the same images in a folder."""

import argparse
import tempfile
from pathlib import Path

from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore

from .harness import dark_folder, dark_frames, row, tapetum

WIDTH, HEIGHT, KIND = 752, 464, "sensor_msgs/msg/Image"


def write_bag(path: Path, count: int) -> Path:
    store, frames = get_typestore(Stores.ROS1_NOETIC), dark_frames(WIDTH, HEIGHT)
    with Writer(path) as writer:
        camera = writer.add_connection("/camera/image_raw", KIND, typestore=store)
        for index in range(count):
            time = 10**18 + index * 10**9 // 30
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = store.types["std_msgs/msg/Header"](index, stamp, "camera")
            pixels = frames[index % len(frames)][..., ::-1].ravel()
            image = store.types[KIND](header, HEIGHT, WIDTH, "rgb8", 0, 3 * WIDTH, pixels)
            writer.write(camera, time, store.serialize_ros1(image, KIND))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--folder-frames", type=int, help="time fewer frames in the folder than the bag holds")
    parser.add_argument("--executor", choices=["local", "ray"], default="local")
    options = parser.parse_args()
    count = int(options.gigabytes * 1e9 / (3 * WIDTH * HEIGHT))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = {
            "folder": dark_folder(folder / "in", options.folder_frames or count, WIDTH, HEIGHT),
            "bag": write_bag(folder / "in.bag", count),
        }
        row("source", "frames", "seconds", "frames/s", "MB")
        for kind, source in sources.items():
            seconds, megabytes, result = tapetum(
                folder, "enhance", source, folder / kind, "--executor", options.executor
            )
            row(kind, result["frames"]["written"], seconds, result["frames"]["written"] / seconds, megabytes)


if __name__ == "__main__":
    main()
