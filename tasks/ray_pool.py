"""Running shards on Ray actors. Each wraps a ShardWorker; only shards and manifests cross the cluster."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..ops.errors import InputError, TapetumError
from ..ops.storage import Location
from .job import Settings
from .local_pool import SHARDS_AT_ONCE, Pool, describe_worker
from .ray_session import ray_session
from .shard import Shard, ShardResult
from .worker import ShardWorker, Workload

_CORES_A_PROCESS = 4  # beside a GPU: one Python process cannot feed more codec threads than this
_PROCESSES_A_GPU = 4
START_SECONDS = 900  # time for an autoscaler to bring a node
_FORWARDED = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_DEFAULT_REGION", "AWS_REGION"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED"),
)


class WorkerLostError(TapetumError):
    """A worker's process died with a shard in hand."""


def aws_settings() -> dict[str, str]:
    """What a worker needs to reach S3 as the driver does."""
    return {name: os.environ[name] for name in _FORWARDED if name in os.environ}


def placements(nodes: Sequence[dict[str, float]], device: str) -> list[dict[str, float]]:
    """Each actor's share of the nodes' resources: GPU actors if there are GPUs, else one actor a core."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1] if device != "cpu" else []
    if device == "cuda" and not with_gpus:
        return [{"num_cpus": 1, "num_gpus": 1}]  # an autoscaler may yet bring one
    actors: list[dict[str, float]] = []
    for node in with_gpus:
        gpus, cores = int(node["GPU"]), int(node.get("CPU", 0))
        sharing = max(1, min(_PROCESSES_A_GPU, cores // gpus // _CORES_A_PROCESS))
        share = {"num_cpus": cores // (gpus * sharing), "num_gpus": int(1e4 / sharing) / 1e4}
        actors += [share] * (gpus * sharing)
    return actors or [{"num_cpus": 1.0, "num_gpus": 0.0}] * max(1, sum(int(node.get("CPU", 0)) for node in nodes))


@dataclass(frozen=True)
class _Setup:
    """Sent through the object store: unlike a runtime environment, it is neither logged nor displayed."""

    workload: Workload
    device: str
    frames: int
    aws: dict[str, str] = field(repr=False)
    probes: list[Path]  # files that a worker must see if it shares the driver's disks


class ShardActor:
    """Loads on first use, so that a restarted actor needs no second call and errors come back as results."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._loading = threading.Lock()
        self._worker: ShardWorker | None = None

    def _loaded(self, setup: _Setup) -> ShardWorker:
        with self._loading:
            if self._worker is None:
                if unseen := [probe.parent for probe in setup.probes if not probe.exists()]:
                    raise InputError(f"{unseen[0]}: the cluster's workers cannot see this; use S3 or a shared mount")
                os.environ.update(setup.aws)
                self._worker = ShardWorker(setup.workload, device=setup.device, cores=self._cores, frames=setup.frames)
            return self._worker

    def ready(self, setup: _Setup) -> dict[str, Any] | TapetumError:
        import ray

        try:
            return describe_worker(self._loaded(setup)) | {"gpus": ray.get_gpu_ids()}
        except TapetumError as error:
            return error

    def run(self, setup: _Setup, shard: Shard) -> ShardResult | TapetumError:
        try:
            return self._loaded(setup).run(shard)
        except TapetumError as error:
            return error

    def progress(self) -> int:
        return self._worker.progress() if self._worker else 0


@dataclass
class _Actor:
    handle: Any
    starting: Future[Any]
    running: list[Future[ShardResult]] = field(default_factory=list)
    asking: Future[int] | None = None
    progress: int = 0
    shards: int = 0

    def load(self) -> int:
        running = [future for future in self.running if not future.done()]
        if len(running) < len(self.running):  # its last answer counts frames that are now in a result
            self.running, self.asking, self.progress = running, None, 0
        return len(running)


def _call(reference: Any, subject: str) -> Future[Any]:
    """An actor's answer as a future, with Ray's wrappings taken off its errors."""
    from ray import exceptions

    outcome: Future[Any] = Future()

    def settle(answer: Future[Any]) -> None:
        result = answer.exception() or answer.result()
        if isinstance(result, exceptions.RayError) and not isinstance(result, exceptions.RayTaskError):
            result = WorkerLostError(
                f"{subject}: a Ray worker died ({type(result).__name__}); check the nodes' memory, then run again"
            )
        outcome.set_exception(result) if isinstance(result, BaseException) else outcome.set_result(result)

    reference.future().add_done_callback(settle)
    return outcome


class _RayPool:
    """Work goes to actors as they come up, so a cluster that is partly busy slows a job and never stalls it."""

    def __init__(self, handles: list[Any], setup: Any) -> None:
        self._setup = setup
        self._actors = [_Actor(handle, _call(handle.ready.remote(setup), "starting")) for handle in handles]
        self._deadline = time.monotonic() + START_SECONDS
        self._restarts = 3 * len(handles)

    def _ready(self) -> list[_Actor]:
        for actor in self._actors:
            if actor.starting.done() and isinstance(actor.starting.exception(), WorkerLostError) and self._restarts:
                self._restarts -= 1
                time.sleep(1)
                actor.starting = _call(actor.handle.ready.remote(self._setup), "starting")
        ready = [actor for actor in self._actors if actor.starting.done() and actor.starting.result()]
        if not ready and time.monotonic() > self._deadline:
            raise TapetumError("Ray: no worker could be placed in 15 minutes; see `ray status` for what is busy")
        return ready

    def _idlest(self) -> _Actor | None:
        ready = self._ready()
        idlest = min(ready, key=_Actor.load, default=None)
        # A second shard only hides pauses. While others are still starting, it is left for them.
        limit = SHARDS_AT_ONCE if len(ready) == len(self._actors) else 1
        return idlest if idlest and idlest.load() < limit else None

    def has_room(self) -> bool:
        return self._idlest() is not None

    def submit(self, shard: Shard) -> Future[ShardResult]:
        actor = self._idlest() or self._actors[0]
        actor.running.append(_call(actor.handle.run.remote(self._setup, shard), str(shard)))
        actor.shards += 1
        return actor.running[-1]

    def progress(self) -> int:
        for actor in self._ready():
            if actor.asking is None or actor.asking.done():
                actor.progress = actor.asking.result() if actor.asking and not actor.asking.exception() else 0
                actor.asking = actor.handle.progress.remote().future()
        return sum(actor.progress for actor in self._actors if actor.load())

    def describe(self) -> list[dict[str, Any]]:
        return [actor.starting.result() | {"shards": actor.shards} for actor in self._ready()]


@contextmanager
def ray_pool(
    workload: Workload, settings: Settings, frames: int, shards: int, folders: Sequence[Location]
) -> Iterator[Pool]:
    """`folders` are those that the workers write to."""
    with ExitStack() as stack:
        private = stack.enter_context(ray_session())
        import ray

        probes = []
        for folder in folders:
            if not (private or folder.remote):
                probes.append(stack.enter_context((folder / "probe").scratch()))
                probes[-1].touch()
        shares = placements([node["Resources"] for node in ray.nodes() if node["Alive"]], settings.device)
        if private and not shares[0]["num_gpus"] and shards < len(shares) and not settings.workers:
            shares = [{"num_cpus": len(shares) // shards}] * shards
        count = min(shards, settings.workers or len(shares))
        remote: Any = ray.remote(max_restarts=-1, max_concurrency=SHARDS_AT_ONCE + 2)(ShardActor)  # pyright: ignore
        handles = []
        for number in range(count):
            share = shares[number % len(shares)]
            handles.append(remote.options(**share).remote(max(1, int(share["num_cpus"]))))
            stack.callback(ray.kill, handles[-1])
        yield _RayPool(handles, ray.put(_Setup(workload, settings.device, frames // count, aws_settings(), probes)))
