"""`tapetum darken`."""

from fractions import Fraction
from typing import Unpack

from ..ops.enhance.darken import Darkening
from ..ops.simulation.scenes import Scene
from ..ops.storage import PathLike
from ..tasks.job import Options, Progress, Settings, no_progress
from ..tasks.result import RunResult
from .treat import treat


def darken(
    source: PathLike,
    output: PathLike,
    *,
    exposure: str | float | Fraction,
    scene: Scene = "even",
    seed: int = 0,
    store: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> RunResult:
    """Write `source` as its cameras would have seen it with a fraction of the light, such as "1/300"."""
    options["device"] = "cpu"
    darkening = Darkening.parse(exposure, seed, scene)
    return treat("darken", source, output, darkening, store=store, settings=Settings(**options), progress=progress)
