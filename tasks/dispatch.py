"""Choosing where a run's shards go, and sending them there."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

from ..ops.metrics.samples import Sample
from ..ops.storage import Location
from ..ops.threads import usable_cores
from .job import Progress, Settings
from .local_pool import local_pool
from .placement import for_shards
from .pool import SLOWEST, Crew, Hire, Job
from .ray_pool import Resources, Share, ray_pool
from .shard import Shard, ShardResult
from .worker import ShardWorker, Workload

LARGE = 5000  # frames: enough to repay starting Ray
LARGE_WITH_CLUSTER = 256
_SHARDS_AT_ONCE = 2
Tag = TypeVar("Tag")


def shard_job(shard: Shard) -> Job:
    """A compressed file may have to be read whole before its first frame is."""
    files = {block.file for block in shard.blocks}
    return Job(str(shard), methodcaller("run", shard), max(file.size for file in files) / SLOWEST)


@dataclass
class Execution:
    """Where a run's shards go, and what became of them."""

    settings: Settings
    executor: str
    workers: list[dict[str, Any]] = field(default_factory=list)
    sums: Counter[str] = field(default_factory=Counter)
    samples: list[Sample] = field(default_factory=list)
    _frames: int = 0  # for each worker, roughly

    @classmethod
    def sized_for(cls, frames: int, settings: Settings) -> "Execution":
        large = frames >= (LARGE_WITH_CLUSTER if os.environ.get("RAY_ADDRESS") else LARGE)
        return cls(settings, settings.executor if settings.executor != "auto" else "ray" if large else "local")

    def hire(self, workload: Workload) -> Hire:
        return partial(ShardWorker, workload, device=self.settings.device, frames=self._frames)

    @contextmanager
    def crew(self, workload: Workload, *, count: int, frames: int, folders: Sequence[Location]) -> Iterator[Crew]:
        """Workers for about `count` shards and so many `frames`. They must be able to see `folders`."""

        def place(nodes: list[Resources], private: bool) -> tuple[Hire, list[Share]]:
            shares = for_shards(nodes, private, self.settings, count)
            self._frames = frames // len(shares)
            return self.hire(workload), shares

        self._frames, settings = frames, self.settings
        with (
            local_pool(self.hire(workload), [settings.workers or usable_cores()], _SHARDS_AT_ONCE)
            if self.executor == "local"
            else ray_pool(place, lanes=_SHARDS_AT_ONCE, stall=settings.stall_seconds, folders=folders)
        ) as pool:
            yield (crew := Crew(pool))
            self.workers = pool.describe()
            self.sums["retries"] += crew.retries

    def add(self, result: ShardResult) -> None:
        self.sums.update(result.sums)
        self.samples += result.samples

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
        """Yields each of `count` shards' results as it ends."""
        if not count:
            return
        done = 0
        with self.crew(workload, count=count, frames=frames, folders=folders) as crew:

            def tick() -> None:
                progress("frames", min(frames, done + crew.pool.progress()), frames)

            for tag, outcome in crew.run(((tag, shard_job(shard)) for tag, shard in shards), tick):
                self.add(result := outcome.result())
                done += result.frames
                yield tag, result
