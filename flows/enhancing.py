"""`tapetum enhance`."""

from dataclasses import replace
from typing import Unpack

from ..ops.enhance.models import DEFAULT_MODEL, find_model
from ..ops.sensor.develop import Bayer, Sensor
from ..ops.storage import PathLike
from ..ops.treatment import Denoise
from ..tasks.job import Options, Progress, Settings, no_progress
from ..tasks.result import RunResult
from .treat import treat


def enhance(
    source: PathLike,
    output: PathLike,
    *,
    model: PathLike = DEFAULT_MODEL,
    temporal: Denoise = "auto",
    brightness: float | None = None,
    bit_depth: int | None = None,
    black_level: float | None = None,
    bayer: Bayer = "auto",
    store: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> RunResult:
    """Enhance every dark frame of `source` into `output`, doing only what is not yet done.

    Rejected frames and damaged logs are reported in the result. Anything else raises TapetumError.
    """
    found = replace(find_model(model, temporal), brightness=brightness, sensor=Sensor(bit_depth, black_level, bayer))
    return treat(
        "enhance",
        source,
        output,
        found,
        store=store,
        settings=Settings(**options),
        progress=progress,
        model=found.name,
        weights=found.weights,
    )
