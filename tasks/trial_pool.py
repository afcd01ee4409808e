"""Running SLAM trials side by side, in this process or on Ray actors."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from typing import Any

from ..ops.slam.engines.engine import Engine
from ..ops.slam.trial import Trial, TrialResult, TrialRunner, default_timeout
from ..ops.threads import usable_cores
from .job import Settings
from .local_pool import local_pool
from .placement import CORES_A_TRIAL, for_trials
from .pool import Crew, Job
from .ray_pool import ray_pool


class TrialWorker:
    def __init__(self, engine: Engine, timeout: float | None, cores: int) -> None:
        self._runner = TrialRunner(engine, timeout, cores)
        self._busy = threading.Lock()

    def run(self, trial: Trial) -> TrialResult:
        with self._busy:
            return self._runner.run(trial)

    def progress(self) -> int:
        return 0

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self._runner.stopping.set()
        with self._busy:
            self._runner.close()


def trial_job(trial: Trial, timeout: float | None) -> Job:
    """Staging the sequence may take as long as the engine may."""
    usual = default_timeout(trial.sequence.frames)
    return Job(str(trial.source), methodcaller("run", trial), usual + (timeout or usual))


@contextmanager
def trial_crew(engine: Engine, timeout: float | None, settings: Settings, most: int) -> Iterator[Crew]:
    """For at most `most` trials at once. The settings' executor must not be "auto"."""
    hire, workers = partial(TrialWorker, engine, timeout), settings.workers
    with (
        ray_pool(lambda nodes, _: (hire, for_trials(nodes, workers, most)), lanes=1, stall=settings.stall_seconds)
        if settings.executor == "ray"
        else local_pool(hire, [CORES_A_TRIAL] * min(most, workers or max(1, usable_cores() // CORES_A_TRIAL)), 1)
    ) as pool:
        yield Crew(pool)
