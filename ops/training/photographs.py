"""The well-lit frames of a source, in memory and ready to darken."""

import cv2
import numpy as np

from ..enhance.exposure import MEAN, measure
from ..errors import BadFrameError, InputError
from ..sources import Source
from ..sources.recording import Packet, Reader
from ..threads import Threads, usable_cores
from .darkness import SIDE

MOST = 2000  # frames, spread evenly over a larger source
_LONGEST_SIDE = 1024
_LIT = 0.15  # mean luminance


def _photograph(reader: Reader, packet: Packet) -> np.ndarray | None:
    try:
        pixels = reader.decode(packet).pixels
    except BadFrameError:
        return None
    if (scale := _LONGEST_SIDE / max(pixels.shape)) < 1 and min(pixels.shape[:2]) >= SIDE:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if min(pixels.shape[:2]) < SIDE or measure(pixels)[MEAN] < _LIT:
        return None
    pixels = pixels if pixels.itemsize == 1 else cv2.convertScaleAbs(pixels, alpha=1 / 257)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def load_photographs(source: Source) -> tuple[list[np.ndarray], int]:
    """8-bit colour photographs, and how many frames were skipped as dark, tiny or damaged."""
    loaded: list[np.ndarray | None] = []
    with Threads(usable_cores()) as threads:
        surveys = [recording.survey(threads) for recording in source.recordings]
        share = max(1, MOST // len(surveys))
        for survey in surveys:
            cameras = [name for name, stream in survey.streams.items() if stream.camera]
            loaded += threads.compute(
                lambda packet, reader=survey.reader: _photograph(reader, packet), survey.sample(cameras, share, threads)
            )
    photographs = [pixels for pixels in loaded if pixels is not None]
    if not photographs:
        raise InputError(
            f"{source.location}: no well-lit image of {SIDE}×{SIDE} or more; training darkens lit images itself"
        )
    return photographs, len(loaded) - len(photographs)
