"""A camera, from the light on its sensor to the frame in the log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import cv2
import numpy as np

Codec = Literal["jpeg", "h264"]
# The machine-vision camera that "an exposure of 1/N" refers to.
GAMMA = 2.2
FULL_WELL = 4000  # electrons at white
READ_NOISE = 2  # electrons


class Response(NamedTuple):
    """A camera's tone curve: a gamma that is linear below `toe`, with its highlights compressed by `shoulder`."""

    gamma: float = GAMMA
    toe: float = 0
    shoulder: float = 0

    def _ends(self) -> tuple[float, float]:
        low = self.toe ** (1 / self.gamma)
        return low, (1 + self.toe) ** (1 / self.gamma) - low

    def encode(self, light: np.ndarray) -> np.ndarray:
        """Noise takes light below zero, and a camera with a toe codes some of that below black."""
        low, span = self._ends()
        light = light.clip(-0.9 * self.toe, 1)
        light = light * (1 + self.shoulder) / (1 + self.shoulder * light)
        return (np.maximum(light + self.toe, 0) ** (1 / self.gamma) - low) / span

    def decode(self, coded: np.ndarray) -> np.ndarray:
        low, span = self._ends()
        light = np.maximum((coded * span + low) ** self.gamma - self.toe, 0)
        return light / (1 + self.shoulder * (1 - light))


@dataclass(frozen=True)
class Camera:
    """A sensor and the processing behind it. Light is linear and (H, W, 1 or 3), and clips at 1."""

    electrons: float  # at white; gain lowers it
    read_noise: float = READ_NOISE  # electrons
    response: Response = field(default_factory=Response)
    balance: tuple[float, float, float] = (1, 1, 1)  # the white balance's gains, which amplify each channel's noise
    bayer: bool = False  # one colour is measured at each pixel, and the others' noise is interpolated
    row_noise: float = 0  # as a share of the read noise
    denoising: float = 0  # 0–1: how much of its own smoothing the camera applies
    black_level: float = 0  # as a share of white
    codec: Codec | None = None
    quality: int = 0  # JPEG's, or H.264's quantiser

    def ideal(self, light: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """The frame without noise, smoothing, rounding or compression, in 0–1."""
        return _resized(self._coded(light), size)

    def record(
        self, light: np.ndarray, size: tuple[int, int], rng: np.random.Generator, count: int = 1, white: int = 255
    ) -> list[np.ndarray]:
        """`count` frames of a still scene, resized to `size`. Those of 16 bits are never compressed."""
        deviation = np.sqrt(np.minimum(light, 1) * self.electrons + self.read_noise**2) / self.electrons
        deviation *= np.sqrt(np.array(self.balance, np.float32)) if light.shape[2] == 3 else 1
        kind, frames = np.uint8 if white == 255 else np.uint16, []
        for _ in range(count):
            rows = rng.standard_normal((len(light), 1, 1), np.float32) * (self.row_noise * self.read_noise)
            coded = self._coded(light + self._unit_noise(light.shape, rng) * deviation + rows / self.electrons)
            frames.append(np.rint(self._denoised(coded) * white).astype(kind))
        if self.codec and white == 255:
            frames = _h264(frames, self.quality) if self.codec == "h264" else [_jpeg(f, self.quality) for f in frames]
        return [_resized(frame, size) for frame in frames]

    def _coded(self, light: np.ndarray) -> np.ndarray:
        return (self.response.encode(light) * (1 - self.black_level) + self.black_level).clip(0, 1)

    def _unit_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if not self.bayer or shape[2] == 1 or min(shape[:2]) < 4:
            return rng.standard_normal(shape, np.float32)
        mosaic = (rng.standard_normal(shape[:2], np.float32) * 4096 + 32768).clip(0, 65535).astype(np.uint16)
        return (cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR).astype(np.float32) - 32768) / 3000

    def _denoised(self, coded: np.ndarray) -> np.ndarray:
        """Faint detail is smoothed with the noise, and colour far more than brightness. Blotches are left."""
        if not self.denoising:
            return coded
        grey = coded if coded.shape[2] == 1 else cv2.cvtColor(coded, cv2.COLOR_BGR2GRAY)[..., None]
        smooth = cv2.bilateralFilter(grey, 5, 0.04, 1.5).reshape(grey.shape)
        colour = cv2.GaussianBlur(coded - grey, (0, 0), 0.5 + 2 * self.denoising).reshape(coded.shape)
        return (grey + self.denoising * (smooth - grey) + colour).clip(0, 1)


def auto_gain(light: np.ndarray, most: float, aim: float = 0.05) -> float:
    """The gain that auto-exposure picks: towards a mean of `aim`, which lamps do not sway, and up to `most`."""
    mean = float(np.minimum(light[::4, ::4], 20 * np.median(light[::4, ::4]) + 1e-9).mean())
    return float(np.clip(aim / (mean + 1e-9), 1, most))


def _resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if size[0] < frame.shape[1] else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(frame, size, interpolation=method))


def _jpeg(frame: np.ndarray, quality: int) -> np.ndarray:
    _, data = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.reshape(cv2.imdecode(data, cv2.IMREAD_UNCHANGED), frame.shape)  # pyright: ignore


def _h264(frames: Sequence[np.ndarray], quantiser: int) -> list[np.ndarray]:
    """Through one stream, whose first frame is its only keyframe."""
    import av

    height, width, channels = frames[0].shape
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
    encoder.options = {"qp": str(quantiser), "preset": "superfast", "bf": "0"}
    encoder.thread_count = decoder.thread_count = 1
    packets = []
    for number, frame in enumerate(frames):
        even = cv2.copyMakeBorder(frame, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        colour = even if channels == 3 else cv2.cvtColor(even, cv2.COLOR_GRAY2BGR)
        picture = av.VideoFrame.from_ndarray(
            np.asarray(cv2.cvtColor(colour, cv2.COLOR_BGR2YUV_I420), np.uint8), "yuv420p"
        )
        picture.pts = number
        packets += encoder.encode(picture)
    pictures = [picture for packet in [*packets, *encoder.encode(None), None] for picture in decoder.decode(packet)]
    decoded = [cv2.cvtColor(picture.to_ndarray(), cv2.COLOR_YUV2BGR_I420)[:height, :width] for picture in pictures]
    return [frame if channels == 3 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)[..., None] for frame in decoded]
