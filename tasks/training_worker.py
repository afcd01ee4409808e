"""Running a course on a Ray worker, which loads the footage itself. If it dies, another carries on."""

from operator import methodcaller
from typing import Any

from ..ops.storage import Location
from ..ops.training.course import Course, Outcome
from .job import Progress
from .placement import for_training
from .pool import Crew, Job
from .ray_pool import ray_pool

_STALL_SECONDS = 4 * 3600  # loading and preparing the footage show no steps


class TrainingWorker:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._steps = 0

    def _note(self, stage: str, done: int, _total: int) -> None:
        self._steps = done if stage == "steps" else self._steps

    def run(self, course: Course, device: str, checkpoints: Location, samples: Location) -> Outcome:
        import torch

        torch.set_num_threads(self._cores)
        return course.run(device, checkpoints, samples, self._note)

    def progress(self) -> int:
        return self._steps

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass


def train_on_ray(course: Course, device: str, checkpoints: Location, samples: Location, progress: Progress) -> Outcome:
    job = Job(str(course.source), methodcaller("run", course, device, checkpoints, samples))
    with ray_pool(
        lambda nodes, _: (TrainingWorker, for_training(nodes, device)),
        lanes=1,
        stall=_STALL_SECONDS,
        folders=[checkpoints],
    ) as pool:
        [(_, outcome)] = Crew(pool).run([(None, job)], lambda: progress("steps", pool.progress(), 0))
        return outcome.result()
