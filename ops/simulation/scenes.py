"""The nights that `darken --scene` makes: each is a kind of light, and the kind of camera that is used in it."""

from dataclasses import replace

import cv2
import numpy as np

from ..options import Scene
from .camera import FULL_WELL, Camera, Response, auto_gain
from .lighting import headlamp, street

_MOST_GAIN = 16
_RESPONSE = Response(toe=0.005, shoulder=0.5)
# Each camera, and how much larger its sensor's frame is than the one that is kept.
_CAMERAS = {
    "street": (Camera(FULL_WELL, bayer=True, denoising=0.6, black_level=2 / 255, codec="h264", quality=22), 1.5),
    "headlamp": (Camera(FULL_WELL, bayer=True, denoising=0.2, black_level=4 / 255, codec="jpeg", quality=85), 1),
}


def film(
    pixels: np.ndarray,
    scene: Scene,
    fraction: float,
    *,
    lamps: np.random.Generator,
    noise: np.random.Generator,
    seconds: float,
    depth: np.ndarray | None,
) -> np.ndarray:
    """A lit frame as it would be recorded in this scene, where the well-lit parts get `fraction` of its light."""
    (camera, scale), white = _CAMERAS[scene], np.iinfo(pixels.dtype).max
    enlarged = np.atleast_3d(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC))
    light = _RESPONSE.decode(np.arange(white + 1, dtype=np.float32) / white)[np.asarray(enlarged, np.intp)]
    light = (street(light, lamps, seconds) if scene == "street" else headlamp(light, lamps, depth)) * fraction
    gain = auto_gain(light, _MOST_GAIN)
    camera = replace(camera, electrons=FULL_WELL / gain, response=_RESPONSE)
    return camera.record(light * gain, pixels.shape[1::-1], noise, white=white)[0].reshape(pixels.shape)
