"""One pool that keeps every core busy, one that waits on I/O, and ordered streaming through either."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))


def ordered_map(pool: Executor, function: Callable[[In], Out], items: Iterable[In], ahead: int) -> Iterator[Out]:
    """`map`, working at most `ahead` items in front of the consumer, which bounds memory."""
    pending: deque[Future[Out]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class Threads:
    """All computing stages share one thread a core, so none starves and none oversubscribes."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.computing = ThreadPoolExecutor(cores, "compute")
        self.waiting = ThreadPoolExecutor(max(8, 2 * cores), "io")

    def compute(self, function: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
        return ordered_map(self.computing, function, items, self.cores + 1)

    def wait(self, function: Callable[[In], Out], items: Iterable[In], ahead: int | None = None) -> Iterator[Out]:
        return ordered_map(self.waiting, function, items, ahead or max(8, 2 * self.cores))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.computing.shutdown(cancel_futures=True)
        self.waiting.shutdown(cancel_futures=True)
