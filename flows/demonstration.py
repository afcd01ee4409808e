"""`tapetum demo`: a dark sequence is rendered, enhanced, and run through SLAM, as a Prefect flow on Ray."""

from dataclasses import dataclass

import numpy as np

from ..ops.codecs import image_file, png
from ..ops.errors import InputError
from ..ops.room import Room
from ..ops.slam.engines.engine import SetupError
from ..ops.storage import Location, PathLike, locate
from ..tasks.job import Progress, no_progress
from ..tasks.ray_session import ray_session
from ..tasks.result import RunResult
from .enhancing import enhance
from .orchestration import Steps, orchestrate
from .slam_runs import SlamResult, slam_run

_FRAMES, _EXPOSURE = 60, 1 / 400
_MARKER = ".tapetum-demo"


@dataclass(frozen=True)
class DemoResult:
    run: RunResult
    slam: SlamResult | None
    slam_problem: str | None  # why there is no SLAM result: the engines are optional
    store: str
    picture: str


def _render(folder: Location) -> None:
    if (folder / "calibration.txt").stat() is None:  # the last file written
        for name, data in Room().sequence(_FRAMES, _EXPOSURE):
            (folder / name).write(data)


def _compare(dark: Location, enhanced: Location, picture: Location) -> None:
    names = sorted(file.name for file in (dark / "rgb").walk())[:: _FRAMES // 3]
    rows = [
        np.hstack([image_file.decode((side / "rgb" / name).read()).pixels for name in names])
        for side in (dark, enhanced)
    ]
    picture.write(png.write(np.vstack(rows)))


def demo(
    folder: PathLike = "tapetum-demo", *, store: PathLike | None = None, progress: Progress = no_progress
) -> DemoResult:
    """Everything is written in `folder`, and so is the store unless one is named."""
    home = locate(folder)
    if (home / _MARKER).stat() is None and next(home.walk(), None):
        raise InputError(f"{home}: the folder holds files that the demo did not write; name a new one")
    (home / _MARKER).write(b"")
    dark, enhanced, picture = home / "dark-room", home / "enhanced", home / "before-after.png"
    records = locate(store or home / "store")

    def flow(steps: Steps) -> DemoResult:
        steps.run("render", lambda: _render(dark))
        slam = problem = None
        with ray_session():
            run = enhance(dark, enhanced, store=records, executor="ray", progress=progress)
            _compare(dark, enhanced, picture)
            try:
                slam = slam_run(dark, repeats=1, store=records, executor="ray", report=home, progress=progress)
            except SetupError as error:
                problem = str(error)
        return DemoResult(run, slam, problem, str(records), str(picture))

    return orchestrate("demo", {"folder": str(home)}, flow, prefect=True)
