"""Sending shards to a pool of workers, and trying them again after passing faults."""

import os
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ..ops.errors import PassingError
from ..ops.storage import Location
from .job import Progress, Settings
from .local_pool import local_pool
from .ray_pool import WorkerLostError, ray_pool
from .shard import Shard, ShardResult
from .worker import Workload

LARGE = 5000  # frames: enough to repay starting Ray
LARGE_WITH_CLUSTER = 256
_PAUSES = (1, 2, 4, 8)  # seconds before each further try of a shard
Tag = TypeVar("Tag")


class _Attempt(NamedTuple):
    tag: Any
    shard: Shard
    number: int = 0
    not_before: float = 0


@dataclass
class Execution:
    """Where a run's shards go, and what became of them."""

    settings: Settings
    executor: str
    workers: list[dict[str, Any]] = field(default_factory=list)
    sums: Counter[str] = field(default_factory=Counter)

    @classmethod
    def sized_for(cls, frames: int, settings: Settings) -> "Execution":
        large = frames >= (LARGE_WITH_CLUSTER if os.environ.get("RAY_ADDRESS") else LARGE)
        return cls(settings, settings.executor if settings.executor != "auto" else "ray" if large else "local")

    def run(
        self,
        workload: Workload,
        shards: Iterable[tuple[Tag, Shard]],
        *,
        count: int,
        frames: int,
        folders: Sequence[Location],
        progress: Progress,
    ) -> Generator[tuple[Tag, ShardResult], None, None]:
        """Yields each of `count` shards' results as it ends. `folders` are those that the workers write to."""
        if not count:
            return
        fresh = (_Attempt(*pair) for pair in shards)
        again: deque[_Attempt] = deque()
        running: dict[Future[ShardResult], _Attempt] = {}
        done = 0
        with (
            local_pool(workload, self.settings, frames)
            if self.executor == "local"
            else ray_pool(workload, self.settings, frames, count, folders)
        ) as pool:
            while count:
                while pool.has_room():
                    if again:  # nothing new starts while a retry waits
                        attempt = again.popleft() if again[0].not_before <= time.monotonic() else None
                    else:
                        attempt = next(fresh, None)
                    if attempt is None:
                        break
                    running[pool.submit(attempt.shard)] = attempt
                for future in wait(running or [Future()], timeout=0.25, return_when=FIRST_COMPLETED).done:
                    attempt = running.pop(future)
                    if isinstance(future.exception(), PassingError | WorkerLostError) and attempt.number < len(_PAUSES):
                        pause = time.monotonic() + _PAUSES[attempt.number]
                        again.append(attempt._replace(number=attempt.number + 1, not_before=pause))
                        self.sums["retries"] += 1
                        continue
                    result = future.result()
                    self.sums.update(result.sums)
                    done, count = done + result.frames, count - 1
                    yield attempt.tag, result
                progress("frames", min(frames, done + pool.progress()), frames)
            self.workers = pool.describe()
