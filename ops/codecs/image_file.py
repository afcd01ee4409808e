"""Image files of any supported format, told apart by content and not by name."""

import io
import re
import warnings
from pathlib import PurePosixPath

import cv2
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from ..errors import BadFrameError
from . import png
from .jpeg import QUALITY, Jpeg
from .picture import MAX_PIXELS, Picture, check_size, join_alpha, split_alpha

LOSSY_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".webp"}
SUFFIXES = LOSSY_SUFFIXES | {".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".pnm"}
MAX_FILE = 1 << 30  # a 16-bit RGBA image at the pixel limit, uncompressed, fits
_MAX_SAMPLE_VALUE = 281  # a TIFF tag
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "TIFF", "WEBP")

# Pillow only reads headers here, and MAX_PIXELS is the limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # pyright: ignore[reportAttributeAccessIssue]


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def lossless_name(name: str) -> str:
    """The name of a file once written without loss."""
    return name[: -len(suffix(name))] + ".png" if suffix(name) in LOSSY_SUFFIXES else name


def writes_white(picture: Picture) -> bool:
    """Whether its stated white level is written back with it, so that its pixels must keep to that."""
    return picture.encoding == "ppm" and picture.white is not None


def _stated_white(data: bytes, header: Image.Image) -> int | None:
    """Writers state their type's own maximum when they know no better, so that says nothing."""
    white = None
    if isinstance(header, TiffImageFile):
        white = max(np.atleast_1d(header.tag_v2.get(_MAX_SAMPLE_VALUE, 0)).tolist())
    elif header.format == "PPM" and data[:2] in (b"P5", b"P6"):  # OpenCV scales the plain-text kinds itself
        white = int(re.sub(rb"#[^\r\n]*", b"", data[:4096]).split()[3])
    return white if white not in (0, 255, 65535) else None


class _OtherFormat:
    """BMP, PNM, TIFF and WebP, through OpenCV."""

    def __init__(self, data: bytes, header: Image.Image) -> None:
        encoding = str(header.format).lower()
        channels, self._kinds, self._metadata = cv2.imdecodeWithMetadata(
            np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED
        )
        if channels is None:
            raise BadFrameError(f"the {encoding.upper()} is corrupt or truncated")
        if channels.dtype not in (np.uint8, np.uint16):
            raise BadFrameError(f"{channels.dtype} pixels are not supported; convert them to 8 or 16 bits")
        self.encoding, self.white = encoding, _stated_white(data, header)
        self.pixels, self._alpha = split_alpha(channels)
        lossy = encoding == "webp" and b"VP8L" not in data
        self._options = [cv2.IMWRITE_WEBP_QUALITY, QUALITY] if lossy else []

    def encode(self, pixels: np.ndarray, *, lossless: bool) -> bytes:
        if lossless and self.encoding == "webp":
            return png.write(pixels, self._alpha)
        extension = ".pnm" if self.encoding == "ppm" else f".{self.encoding}"
        channels = join_alpha(pixels, self._alpha)
        done, data = cv2.imencodeWithMetadata(extension, channels, self._kinds, self._metadata, self._options)
        if not done:
            raise BadFrameError(f"this kind of {self.encoding.upper()} cannot be written; convert it to PNG")
        if self.encoding == "ppm" and self.white:  # OpenCV's header ends with the type's own maximum
            return data.tobytes().replace(b"\n%d\n" % np.iinfo(pixels.dtype).max, b"\n%d\n" % self.white, 1)
        return data.tobytes()


def decode(data: bytes | None) -> Picture:
    """Pixels as they are stored. An EXIF rotation is not applied: it is written back with them.

    None stands for a file that was left unread for being over MAX_FILE.
    """
    if data is None:
        raise BadFrameError("the file is past the limit of 1 GiB; split it")
    if not data:
        raise BadFrameError("the file is empty or missing")
    try:
        header = Image.open(io.BytesIO(data), formats=_FORMATS)
        pages = 1 if isinstance(header, JpegImageFile) else getattr(header, "n_frames", 1)
    except Image.DecompressionBombError as error:
        raise BadFrameError(f"the image is past the limit of {MAX_PIXELS // 10**6} megapixels; split it") from error
    except Exception as error:  # Pillow's parsers raise many kinds on damaged headers
        raise BadFrameError("not an image, or its header is corrupt") from error
    check_size(*header.size)
    if pages > 1:
        raise BadFrameError(f"the file holds {pages} images; save each as a file of its own")
    if isinstance(header, JpegImageFile):
        return Jpeg(data, header)
    return png.Png(data) if header.format == "PNG" else _OtherFormat(data, header)
