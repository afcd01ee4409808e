"""Running a course on a Ray worker, which loads the footage itself. If it dies, another carries on."""

import os
import time
from typing import Any

from ..catalog.store import Store
from ..ops.errors import InputError, TapetumError
from ..ops.storage import Location
from ..ops.training.course import Course, Outcome
from .job import Progress
from .ray_pool import START_SECONDS, WorkerLostError, aws_settings
from .ray_session import ray_session

_TRIES = 4
_MOST_CORES = 16


class TrainingActor:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._progress = ("loading", 0, 0)

    def _note(self, stage: str, done: int, total: int) -> None:
        self._progress = (stage, done, total)

    def progress(self) -> tuple[str, int, int]:
        return self._progress

    def run(self, job: tuple[Course, str, Location, Location, dict[str, str]]) -> Outcome | TapetumError:
        import torch

        course, device, checkpoints, samples, aws = job
        os.environ.update(aws)
        torch.set_num_threads(self._cores)
        try:
            if not (store := Store(samples.parent.parent)).exists():
                raise InputError(f"{store.location}: the cluster's workers cannot see this; use S3 or a shared mount")
            return course.run(device, checkpoints, samples, self._note)
        except TapetumError as error:
            return error


def train_on_ray(course: Course, device: str, checkpoints: Location, samples: Location, progress: Progress) -> Outcome:
    with ray_session():
        import ray
        from ray.exceptions import GetTimeoutError, RayActorError

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = int(device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes)))
        free = (node.get("CPU", 1) // max(1, node.get("GPU", 0) * gpus) for node in nodes if node.get("GPU", 0) >= gpus)
        cores = max(1, min(_MOST_CORES, int(max(free, default=1))))
        remote: Any = ray.remote(num_cpus=cores, num_gpus=gpus, max_concurrency=2)(TrainingActor)  # pyright: ignore
        job = ray.put((course, device, checkpoints, samples, aws_settings()))
        for _ in range(_TRIES):
            actor = remote.remote(cores)
            try:
                result = actor.run.remote(job)
                while not ray.wait([result], timeout=0.5)[0]:
                    stage: Any = ray.get(actor.progress.remote(), timeout=START_SECONDS)
                    progress(*stage)
                outcome: Any = ray.get(result)
            except GetTimeoutError:
                raise TapetumError("Ray: no worker could be placed in 15 minutes; see `ray status`") from None
            except RayActorError:
                time.sleep(1)
                continue
            finally:
                ray.kill(actor)
            if isinstance(outcome, TapetumError):
                raise outcome
            return outcome
    raise WorkerLostError(f"{course.source}: the Ray worker died {_TRIES} times; check its memory, then run again")
