"""What the names of files, folders and topics say about their images."""

import functools
import re
from collections.abc import Iterable

_MEASUREMENTS = {
    *("depth", "depths", "depthmap", "depthmaps", "disparity", "disparities", "disp", "confidence"),
    *("mask", "masks", "label", "labels", "seg", "segmentation", "semantic", "semantics", "panoptic"),
    *("annotation", "annotations", "thermal"),
}
_PICTURES = {"rgb", "color", "colour", "ir", "infra", "infrared", "mono", "grey", "gray"}
_SIDE = re.compile(r"left|right|(?<=infra)[12]|(?<=cam)[01](?!\d)", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def _words(part: str) -> frozenset[str]:
    """Words parted by punctuation, digits or camel case."""
    return frozenset(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", part))


def is_measurement(path: str) -> bool:
    """Whether a name marks depth, disparity, masks or labels: numbers that only look like a picture.

    The part nearest the file decides, so `depth_camera/rgb/1.png` is a picture and
    `camera/aligned_depth_to_color/image_raw` is not.
    """
    for part in reversed(path.split("/")):
        if _words(part) & _MEASUREMENTS:
            return True
        if _words(part) & _PICTURES and not re.search(r"image_(rect_)?(color|mono)|\.\w+$", part):
            return False
    return False


def is_depth(stream: str, encodings: Iterable[str]) -> bool:
    """Among the streams that are not cameras, whether this one holds distances."""
    words = frozenset().union(*map(_words, stream.split("/")[-3:]))
    if words & {"ir", "infra", "confidence", "disparity"}:
        return False
    return "depth" in stream.lower() or (not words & _MEASUREMENTS and any("C1" in name for name in encodings))


def rig_of(topic: str) -> str:
    """A name that the two cameras of a stereo pair share, and no other camera."""
    return _SIDE.sub("*", topic)
