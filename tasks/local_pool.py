"""Running shards in this process."""

import os
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

import cv2

from ..ops.threads import usable_cores
from .job import Settings
from .shard import Shard, ShardResult
from .worker import ShardWorker, Workload

SHARDS_AT_ONCE = 2


class Pool(Protocol):
    """Workers that take shards."""

    def has_room(self) -> bool: ...

    def submit(self, shard: Shard) -> Future[ShardResult]: ...

    def progress(self) -> int:
        """Frames done in the shards now running."""
        ...

    def describe(self) -> list[dict[str, Any]]:
        """Where each worker ran, and on what."""
        ...


def describe_worker(worker: ShardWorker) -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "device": worker.device,
        "cores": worker.threads.cores,
    }


class _LocalPool:
    def __init__(self, worker: ShardWorker, lanes: ThreadPoolExecutor) -> None:
        self._worker, self._lanes = worker, lanes
        self._running: list[Future[ShardResult]] = []

    def has_room(self) -> bool:
        self._running = [future for future in self._running if not future.done()]
        return len(self._running) < SHARDS_AT_ONCE

    def submit(self, shard: Shard) -> Future[ShardResult]:
        self._running.append(self._lanes.submit(self._worker.run, shard))
        return self._running[-1]

    def progress(self) -> int:
        return self._worker.progress()

    def describe(self) -> list[dict[str, Any]]:
        return [describe_worker(self._worker)]


@contextmanager
def local_pool(workload: Workload, settings: Settings, frames: int) -> Iterator[Pool]:
    """The calling program gets its torch and OpenCV thread settings back afterwards."""
    opencv_threads = cv2.getNumThreads()
    worker = ShardWorker(workload, device=settings.device, cores=settings.workers or usable_cores(), frames=frames)
    torch = sys.modules.get("torch")
    torch_threads = torch and torch.get_num_threads()
    with ThreadPoolExecutor(SHARDS_AT_ONCE, "shard") as lanes:
        try:
            yield _LocalPool(worker, lanes)
        finally:
            worker.close()
            cv2.setNumThreads(opencv_threads)
            if torch:
                torch.set_num_threads(torch_threads)
