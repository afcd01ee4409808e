"""ROS messages, and the pictures in Image and CompressedImage. Bags need hold no definitions of them."""

import dataclasses
import functools
import re
import struct
from typing import Any

import numpy as np
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ..errors import BadFrameError
from . import image_file
from .picture import Picture, check_size, swap_red_blue
from .raw import DEPTH, RawEncoding

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
ZSTD = b"\x28\xb5\x2f\xfd"  # ROS 2 can compress each message; plain CDR starts with a zero


@functools.cache
def _types(ros1: bool) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in set(TRANSFORMS) - store.types.keys():
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


class RosMessage:
    """A message's fields, and the way to write it again with some replaced."""

    def __init__(self, data: bytes | memoryview, kind: str, *, ros1: bool) -> None:
        self.kind, self._ros1 = kind, ros1
        self._compressed = not ros1 and data[:4] == ZSTD
        try:
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data) if self._compressed else data
            self.fields = (_types(ros1).deserialize_ros1 if ros1 else _types(ros1).deserialize_cdr)(data, kind)
        except (SerdeError, zstandard.ZstdError) as error:
            raise BadFrameError("the message is corrupt: its fields do not fit its length") from error
        self._little_endian = ros1 or bool(data[1])

    def replace(self, **changes: Any) -> bytes:
        fields, types = dataclasses.replace(self.fields, **changes), _types(self._ros1)
        if self._ros1:
            return bytes(types.serialize_ros1(fields, self.kind))
        data = types.serialize_cdr(fields, self.kind, little_endian=self._little_endian)
        return zstandard.compress(data) if self._compressed else bytes(data)

    @property
    def encoding(self) -> str:
        return self.fields.encoding if self.kind == IMAGE else self.fields.format.strip()

    @property
    def is_depth(self) -> bool:
        return self.encoding.lower().partition(";")[0] in DEPTH or "compresseddepth" in self.encoding.lower()


def stamp(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def check_image(image: Any) -> RawEncoding:
    """All that can be told of an Image without touching its pixels."""
    encoding = RawEncoding.named(image.encoding)
    check_size(image.width, image.height)
    row = image.width * encoding.channels * np.dtype(encoding.kind).itemsize
    if image.step < row or len(image.data) != image.step * image.height:
        raise BadFrameError(
            f"the payload is {len(image.data)} bytes in rows of {image.step}, "
            f"but {image.width}×{image.height} {image.encoding} needs {image.height} rows of {row}"
        )
    return encoding


class _Raw:
    """The picture in an Image message."""

    white: int | None = None

    def __init__(self, message: RosMessage) -> None:
        self._message, self.encoding = message, message.encoding
        self._raw = check_image(message.fields)
        self._stored = np.ascontiguousarray(self._view(message.fields.data), self._raw.kind)
        self.pixels = self._raw.to_pixels(self._stored)

    def _view(self, data: np.ndarray) -> np.ndarray:
        """The payload as (H, W, C), in its own byte order, without the padding at the end of each row."""
        image = self._message.fields
        kind = np.dtype((">" if image.is_bigendian else "<") + self._raw.kind)
        strides = (image.step, self._raw.channels * kind.itemsize, kind.itemsize)
        return np.ndarray((image.height, image.width, self._raw.channels), kind, data, strides=strides)

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        data = self._message.fields.data.copy()
        self._view(data)[...] = self._raw.from_pixels(pixels, self._stored)
        return self._message.replace(data=data)


class _Compressed:
    """The format reads "rgb8; jpeg compressed bgr8": the camera's encoding, the codec, and what the codec was given."""

    def __init__(self, message: RosMessage) -> None:
        self._message, self.encoding = message, message.encoding
        words = self.encoding.lower()
        if words and not any(codec in words for codec in ("jpeg", "jpg", "png", "tif", "bmp", "webp")):
            raise BadFrameError(f"the format {self.encoding!r} is not supported; docs/sources.md lists those that are")
        self._file = image_file.decode(message.fields.data.tobytes())
        stored, self.white = self._file.pixels, self._file.white
        self._swapped = "compressed rgb" in words
        self._bayer = RawEncoding.named(words.split(";")[0]) if words.startswith("bayer") and stored.ndim == 2 else None
        ordered = swap_red_blue(stored) if self._swapped else stored
        self.pixels = self._bayer.to_pixels(stored) if self._bayer else ordered

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        if self._bayer:
            pixels = self._bayer.from_pixels(pixels, self._file.pixels)
        data = self._file.encode(swap_red_blue(pixels) if self._swapped else pixels, lossless=lossless)
        words = self._message.fields.format
        if lossless:
            words = re.sub("jpe?g|webp", "png", words, flags=re.IGNORECASE)
        return self._message.replace(data=np.frombuffer(data, np.uint8), format=words)


class _CompressedDepth:
    """A PNG after 12 bytes of header. Floats were stored as inverse depth, by the header's two numbers."""

    white: int | None = None

    def __init__(self, message: RosMessage) -> None:
        self.encoding, data = message.encoding, message.fields.data.tobytes()
        if "rvl" in self.encoding:
            raise BadFrameError(f"the format {self.encoding!r} cannot be decoded; record depth as PNG")
        self.pixels = image_file.decode(data[12:]).pixels
        if self.encoding.lower().startswith("32fc1"):
            scale, offset = struct.unpack_from("<ff", data, 4)
            with np.errstate(divide="ignore"):
                self.pixels = np.where(self.pixels, scale / (self.pixels.astype(np.float32) - offset), np.nan)

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        raise BadFrameError("depth is never changed")


def decode(message: RosMessage) -> Picture:
    """Depth may come back signed, or as floats in metres."""
    if message.kind == IMAGE:
        return _Raw(message)
    return _CompressedDepth(message) if "compresseddepth" in message.encoding.lower() else _Compressed(message)
