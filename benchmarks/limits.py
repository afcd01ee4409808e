"""How fast the model alone, or the codecs alone, go on all cores. Nothing built on them can go faster."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np

from tapetum.ops.codecs import image_file
from tapetum.ops.describe.backbone import find_backbone
from tapetum.ops.describe.models import Description, find_descriptor
from tapetum.ops.describe.shrink import shrink
from tapetum.ops.enhance.exposure import measure
from tapetum.ops.enhance.models import find_model
from tapetum.ops.threads import usable_cores
from tapetum.ops.treatment import Subject

_SECONDS = 3


def _seconds_each(work: Callable[[Any], object], things: Sequence[Any]) -> float:
    cv2.setNumThreads(0)

    def lane(seconds: float) -> float:
        started, done = time.perf_counter(), 0
        while not done or time.perf_counter() < started + seconds or (seconds and done % len(things)):
            work(things[done % len(things)])
            done += 1
        return done / (time.perf_counter() - started)

    with ThreadPoolExecutor(cores := usable_cores()) as pool:
        list(pool.map(lane, [0] * cores))
        return 1 / sum(pool.map(lane, [_SECONDS] * cores))


def enhancer(frames: Sequence[np.ndarray], model: str = "compact") -> float:
    """Seconds a frame. Small frames go in batches of about 100,000 pixels."""
    engine, batch = find_model(model).load("auto", threads=1, frames=1), max(1, 100_000 // frames[0][..., 0].size)
    batch = batch if frames[0].ndim == 3 else 1
    return _seconds_each(engine, [[Subject("", frame, measure(frame))] * batch for frame in frames[:4]]) / batch


def codecs(frames: Sequence[np.ndarray], suffix: str) -> float:
    def there_and_back(data: bytes) -> None:
        picture = image_file.decode(data)
        picture.encode(picture.pixels, lossless=False)

    return _seconds_each(there_and_back, [cv2.imencode(f".{suffix}", frame)[1].tobytes() for frame in frames[:4]])


def describer(frame: np.ndarray) -> float:
    order = Description(find_descriptor("dspformer"), find_model("resem"), find_backbone(), local_features=True)
    return _seconds_each(order.load("auto", threads=1), [[shrink(frame)]])
