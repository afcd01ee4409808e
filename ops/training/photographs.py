"""The lit and the dark frames of sources, in memory and ready to train on."""

import hashlib
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..enhance.exposure import MEAN, PEAK, measure
from ..errors import BadFrameError, InputError
from ..sources import Source
from ..sources.recording import Packet, Reader
from ..threads import Threads, usable_cores
from .darkness import SIDE

MOST = 2000  # frames, spread evenly over a larger source
_LONGEST_SIDE = 1024
_LIT = 0.15  # mean luminance


@dataclass
class Footage:
    """The frames to train on."""

    lit: list[np.ndarray]  # 8-bit colour
    dark: list[np.ndarray] = field(default_factory=list)  # colour, of their own depth
    skipped: int = 0  # as too dark, too light, tiny or damaged

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for frame in self.lit + self.dark:
            digest.update(frame.tobytes())
        return digest.hexdigest()


def _usable(reader: Reader, packet: Packet, lit: bool, side: int) -> np.ndarray | None:
    try:
        pixels = reader.decode(packet).pixels
    except BadFrameError:
        return None
    if not lit:  # cut, not scaled: scaling would change the noise
        top, left = (max(0, (length - _LONGEST_SIDE) // 2) for length in pixels.shape[:2])
        pixels = pixels[top : top + _LONGEST_SIDE, left : left + _LONGEST_SIDE].copy()
    elif (scale := _LONGEST_SIDE / max(pixels.shape)) < 1 and min(pixels.shape[:2]) >= side:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if min(pixels.shape[:2]) < side or ((exposure := measure(pixels))[MEAN] >= _LIT) != lit or not exposure[PEAK]:
        return None
    pixels = cv2.convertScaleAbs(pixels, alpha=1 / 257) if lit and pixels.itemsize == 2 else pixels
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def _load(source: Source, *, lit: bool, side: int) -> tuple[list[np.ndarray], int]:
    loaded: list[np.ndarray | None] = []
    with Threads(usable_cores()) as threads:
        surveys = [recording.survey(threads) for recording in source.recordings]
        share = max(1, MOST // len(surveys))
        for survey in surveys:
            cameras = [name for name, stream in survey.streams.items() if stream.camera]
            packets = survey.sample(cameras, share, threads)
            loaded += threads.compute(lambda packet, reader=survey.reader: _usable(reader, packet, lit, side), packets)
    if not (frames := [pixels for pixels in loaded if pixels is not None]):
        kind, remedy = ("well-lit", "training darkens lit images itself") if lit else ("dark", "leave --dark out")
        raise InputError(f"{source.location}: no {kind} image of {side}×{side} or more; {remedy}")
    return frames, len(loaded) - len(frames)


def load_footage(lit: Source, dark: Source | None = None, side: int = SIDE) -> Footage:
    """The two may be one source. Frames with a side shorter than `side` are skipped."""
    bright, skipped = _load(lit, lit=True, side=max(side, SIDE))
    dim, more = _load(dark, lit=False, side=max(side, SIDE)) if dark else ([], 0)
    return Footage(bright, dim, skipped + more)
