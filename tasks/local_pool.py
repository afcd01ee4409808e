"""Workers in this process."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import cv2

from .pool import Job, Pool, Worker, WorkerFactory


class _LocalPool:
    """A pool whose jobs run on this process's threads."""

    def __init__(self, cores: Sequence[int], lanes: int, threads: ThreadPoolExecutor) -> None:
        self._cores, self._lanes, self._threads = cores, lanes, threads
        self._workers: list[tuple[Worker, list[Future[Any]]]] = []

    def _idlest(self) -> tuple[Worker, list[Future[Any]]]:
        for _, running in self._workers:
            running[:] = [future for future in running if not future.done()]
        return min(self._workers, key=lambda pair: len(pair[1]))

    def has_room(self, *, alone: bool) -> bool:
        return len(self._idlest()[1]) < self._lanes

    def submit(self, job: Job, *, alone: bool) -> Future[Any]:
        worker, running = self._idlest()
        running.append(self._threads.submit(job.do, worker))
        return running[-1]

    def progress(self) -> int:
        return sum(worker.progress() for worker, _ in self._workers)

    def describe(self) -> list[dict[str, Any]]:
        return [worker.describe() for worker, _ in self._workers]

    def restart(self, factory: WorkerFactory) -> None:
        self.close()
        self._workers = [(factory(cores), []) for cores in self._cores]

    def close(self) -> None:
        for worker, _ in self._workers:
            worker.close()
        wait([future for _, running in self._workers for future in running])


@contextmanager
def local_pool(factory: WorkerFactory, cores: Sequence[int], lanes: int) -> Iterator[Pool]:
    """A worker for each number of `cores`, running `lanes` jobs at once.

    The calling program gets its torch and OpenCV thread settings back afterwards.
    """
    opencv_threads = cv2.getNumThreads()
    with ThreadPoolExecutor(len(cores) * lanes, "job") as threads:
        pool = _LocalPool(cores, lanes, threads)
        pool.restart(factory)
        torch = sys.modules.get("torch")
        torch_threads = torch and torch.get_num_threads()
        try:
            yield pool
        finally:
            pool.close()
            cv2.setNumThreads(opencv_threads)
            if torch:
                torch.set_num_threads(torch_threads)
