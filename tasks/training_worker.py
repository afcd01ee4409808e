"""Running a course on a Ray worker, which loads the footage itself. If it dies, another carries on."""

from operator import methodcaller
from typing import Any

from ..ops.options import RunOptions
from ..ops.storage import Location
from ..ops.training.course import Course, Trained
from .executor import Executor, WorkerSpec
from .placement import for_training
from .pool import Job
from .steps import Progress

_STALL_MINUTES = 240  # loading and preparing the footage show no steps


class TrainingWorker:
    """Runs one training at a time, and counts its steps."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._steps = 0

    def _note(self, stage: str, done: int, _total: int) -> None:
        self._steps = done if stage == "steps" else self._steps

    def run(self, course: Course, device: str, checkpoints: Location, samples: Location) -> Trained:
        import torch

        torch.set_num_threads(self._cores)
        return course.run(device, checkpoints, samples, self._note)

    def progress(self) -> int:
        return self._steps

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass


def train(
    course: Course, options: RunOptions, checkpoints: Location, samples: Location, progress: Progress
) -> tuple[Trained, str]:
    """Also gives the executor's name."""
    with Executor(options.model_copy(update={"stall_minutes": _STALL_MINUTES})) as executor:
        executor.choose("trainings", 1)
        if executor.name == "local":  # in the caller's own thread, where Ctrl-C reaches it
            return course.run(options.device, checkpoints, samples, progress), executor.name
        spec = WorkerSpec(
            "trainings",
            lambda _: TrainingWorker,
            lambda nodes, _: for_training(nodes, options.device),
            [],
            folders=[checkpoints],
        )
        job = Job(str(course.source), methodcaller("run", course, options.device, checkpoints, samples))
        workers = executor.dispatcher(spec)
        [(_, outcome)] = workers.run([(None, job)], lambda: progress("steps", workers.pool.progress(), 0))
        return outcome.result(), executor.name
