"""JPEG, decoded strictly: lenient decoders fill a damaged file with grey and call it whole."""

import struct

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from ..errors import BadFrameError
from . import png

QUALITY = 95
# Many cameras pad their frames or misstate a version; their pixels are whole.
_HARMLESS = ("extraneous bytes before marker", "unknown JFIF revision", "Invalid SOS parameters")


def _metadata(header: JpegImageFile) -> bytes:
    """Application and comment segments, less those that describe the old byte stream (MPF, Adobe)."""
    return b"".join(
        struct.pack(">BBH", 0xFF, 0xFE if name == "COM" else 0xE0 + int(name[3:]), len(body) + 2) + body
        for name, body in header.applist
        if not body.startswith((b"MPF\0", b"Adobe"))
    )


class Jpeg:
    """A decoded JPEG file."""

    encoding = "jpeg"
    white: int | None = None

    def __init__(self, data: bytes, header: JpegImageFile) -> None:
        if header.mode == "CMYK":
            raise BadFrameError("CMYK JPEG is not supported; convert it to RGB")
        self._space = "GRAY" if header.mode == "L" else "BGR"
        self._metadata, self._exif = _metadata(header), header.info.get("exif", b"")
        try:
            try:
                pixels = simplejpeg.decode_jpeg(data, self._space)
            except ValueError as error:
                if not any(remark in str(error) for remark in _HARMLESS) or b"\xff\xd9" not in data[-4096:]:
                    raise
                pixels = simplejpeg.decode_jpeg(data, self._space, strict=False)
        except ValueError as error:
            cause = "truncated" if "Premature end of JPEG" in str(error) else f"corrupt ({error})"
            raise BadFrameError(f"the JPEG is {cause}") from error
        self.pixels = pixels[..., 0] if self._space == "GRAY" else pixels
        _, across, down, _ = header.layer[0]
        self._subsampling = {(2, 2): "420", (2, 1): "422"}.get((across, down), "444")

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        if lossless:
            exif = png.chunk(b"eXIf", self._exif.removeprefix(b"Exif\0\0")) if self._exif else b""
            return png.write(pixels, metadata=exif)
        subsampling = "Gray" if self._space == "GRAY" else self._subsampling
        pixels = np.ascontiguousarray(np.atleast_3d(pixels))
        data = simplejpeg.encode_jpeg(pixels, QUALITY, self._space, subsampling, fastdct=False)
        after_jfif = 4 + int.from_bytes(data[4:6])
        return data[:2] + self._metadata + data[after_jfif:] if self._metadata else data
