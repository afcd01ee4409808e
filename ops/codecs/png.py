"""PNG. Writing is the slowest codec step, so it is done here: one fixed filter, and ISA-L's deflate."""

import struct
from collections.abc import Collection, Iterator

import cv2
import numpy as np
from isal import isal_zlib

from ..errors import BadFrameError
from .picture import join_alpha, split_alpha, swap_red_blue

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_KEPT = {b"eXIf", b"tEXt", b"iTXt", b"zTXt", b"pHYs", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"tIME"}
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_NEEDED = {b"IHDR", b"PLTE", b"tRNS", b"IDAT"}  # for the pixels


def chunk(kind: bytes, data: bytes) -> bytes:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return b"".join([struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)])


def _chunks(data: bytes, kinds: Collection[bytes]) -> Iterator[bytes]:
    position = len(SIGNATURE)
    while position + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if kind == b"IEND" or position + length + 12 > len(data):
            return
        if kind in kinds:
            yield data[position : position + length + 12]
        position += length + 12


def write(pixels: np.ndarray, alpha: np.ndarray | None = None, metadata: bytes = b"") -> bytes:
    height, width = pixels.shape[:2]
    channels = join_alpha(swap_red_blue(pixels), alpha)
    rows = np.ascontiguousarray(channels, channels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    filtered[:, 0] = 2  # "up": each byte less the one above it
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    colour_type = _COLOUR_TYPES[channels.size // (height * width)]
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type)
    body = isal_zlib.compress(filtered.data, 1)
    return b"".join([SIGNATURE, chunk(b"IHDR", header), metadata, chunk(b"IDAT", body), chunk(b"IEND", b"")])


def _read(data: bytes) -> np.ndarray:
    """Its channels, in OpenCV's order. libpng prints its complaints, so it is given only sound chunks that it needs."""
    chunks = list(_chunks(data, _NEEDED))
    if any(isal_zlib.crc32(memoryview(one)[4:-4]) != int.from_bytes(one[-4:]) for one in chunks):
        raise BadFrameError("the PNG is corrupt (a checksum is wrong)")
    if data.rfind(b"IEND") < 0:
        raise BadFrameError("the PNG is truncated")
    sound = b"".join([SIGNATURE, *chunks, chunk(b"IEND", b"")])
    has_pixels = any(one[4:8] == b"IDAT" for one in chunks)
    if not has_pixels or (channels := cv2.imdecode(np.frombuffer(sound, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise BadFrameError("the PNG is corrupt")
    depth, colour_type = chunks[0][16:18]
    if colour_type == _COLOUR_TYPES[2]:  # OpenCV makes grey with alpha into four channels
        return channels[..., 2:]
    if channels.ndim == 2 and (key := next(_chunks(data, [b"tRNS"]), None)):  # and ignores a transparent grey
        white = np.iinfo(channels.dtype.name).max
        clear = channels == int.from_bytes(key[8:10]) * white // (2**depth - 1)
        return np.dstack([channels, np.where(clear, 0, white).astype(channels.dtype)])
    return channels


class Png:
    """A decoded PNG file."""

    encoding = "png"

    def __init__(self, data: bytes) -> None:
        self.pixels, self._alpha = split_alpha(_read(data))
        self._metadata = b"".join(_chunks(data, _KEPT))
        # By the standard, significant bits are scaled up. Cameras' libraries write them unscaled all the same.
        significant = next(_chunks(data, [b"sBIT"]), None) if self.pixels.itemsize == 2 else None
        self.white = 2 ** significant[8] - 1 if significant and 8 < significant[8] < 16 else None

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        return write(pixels, self._alpha, self._metadata)
