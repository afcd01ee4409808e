"""Running SLAM trials side by side, in this process or on Ray actors."""

import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any

from ..ops.errors import TapetumError
from ..ops.slam.engines.engine import Engine
from ..ops.slam.trial import Trial, TrialResult, TrialRunner
from ..ops.threads import usable_cores
from .ray_pool import WorkerLostError, aws_settings
from .ray_session import ray_session

CORES_A_TRIAL = 2  # tracking and mapping run side by side, and a starved mapper changes the result

RunTrials = Callable[[Sequence[Trial]], Iterator[tuple[Trial, TrialResult]]]
"""Yields each trial as it ends."""


class TrialActor:
    def __init__(self, engine: Engine, timeout: float | None) -> None:
        self._runner = TrialRunner(engine, timeout, CORES_A_TRIAL)

    def run(self, trial: Trial, aws: dict[str, str]) -> TrialResult | TapetumError:
        os.environ.update(aws)
        try:
            return self._runner.run(trial)
        except TapetumError as error:
            return error

    def close(self) -> None:
        self._runner.close()


def _through(runners: Sequence[Callable[[Trial], TrialResult]], stack: ExitStack) -> RunTrials:
    """Each trial takes whichever runner is free."""
    free: queue.SimpleQueue[Callable[[Trial], TrialResult]] = queue.SimpleQueue()
    for runner in runners:
        free.put(runner)
    lanes = ThreadPoolExecutor(len(runners), "trial")
    stack.callback(lanes.shutdown, cancel_futures=True)

    def run(trial: Trial) -> tuple[Trial, TrialResult]:
        runner = free.get()
        try:
            return trial, runner(trial)
        finally:
            free.put(runner)

    return lambda trials: (future.result() for future in as_completed([lanes.submit(run, trial) for trial in trials]))


@contextmanager
def local_trials(engine: Engine, timeout: float | None, workers: int | None, most: int) -> Iterator[RunTrials]:
    count = min(most, workers or max(1, usable_cores() // CORES_A_TRIAL))
    runners = [TrialRunner(engine, timeout, CORES_A_TRIAL) for _ in range(count)]
    with ExitStack() as stack:
        for runner in runners:
            stack.callback(runner.close)
        run = _through([runner.run for runner in runners], stack)
        for runner in runners:
            stack.callback(runner.stopping.set)
        yield run


@contextmanager
def ray_trials(engine: Engine, timeout: float | None, workers: int | None, most: int) -> Iterator[RunTrials]:
    with ExitStack() as stack:
        stack.enter_context(ray_session())
        import ray
        from ray.exceptions import RayActorError

        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        count = min(most, workers or max(1, sum(node // CORES_A_TRIAL for node in cores)))
        share = (
            max(1, min(CORES_A_TRIAL, max(cores), sum(cores) // count)) if count <= sum(cores) else sum(cores) / count
        )
        remote: Any = ray.remote(num_cpus=share, max_restarts=-1, max_task_retries=2)(TrialActor)  # pyright: ignore
        actors, aws = [remote.remote(engine, timeout) for _ in range(count)], ray.put(aws_settings())

        def runner(actor: Any) -> Callable[[Trial], TrialResult]:
            def run(trial: Trial) -> TrialResult:
                try:
                    result: Any = ray.get(actor.run.remote(trial, aws))
                except RayActorError as error:
                    raise WorkerLostError(
                        f"{trial.source}: a Ray worker kept dying; check the nodes' memory"
                    ) from error
                if isinstance(result, TapetumError):
                    raise result
                return result

            return run

        run = _through([runner(actor) for actor in actors], stack)
        for actor in actors:
            stack.callback(ray.kill, actor)
        stack.callback(lambda: ray.wait([actor.close.remote() for actor in actors], num_returns=count, timeout=3))
        yield run
