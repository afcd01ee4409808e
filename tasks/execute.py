"""Carrying out a plan: shards through a pool of workers, then each recording's finalising."""

import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..ops.errors import PassingError
from ..ops.sinks.sink import PARTS
from ..ops.threads import Threads
from ..ops.treatment import Treatment
from .commit import Commit
from .job import Progress, Settings
from .local_pool import Pool, local_pool
from .plan import Plan, Work
from .ray_pool import WorkerLostError, ray_pool
from .shard import Shard, ShardResult

LARGE = 5000  # frames: enough to repay starting Ray
LARGE_WITH_CLUSTER = 256
_PAUSES = (1, 2, 4, 8)  # seconds before each further try of a shard


@dataclass
class Execution:
    executor: str = "local"
    workers: list[dict[str, Any]] = field(default_factory=list)
    sums: Counter[str] = field(default_factory=Counter)


class _Attempt(NamedTuple):
    work: int
    shard: Shard
    number: int = 0
    not_before: float = 0


def _pool(plan: Plan, treatment: Treatment, settings: Settings, executor: str) -> AbstractContextManager[Pool]:
    if executor == "local":
        return local_pool(treatment, settings, plan.pending)
    shards = sum(len(work.cuts) for work in plan.work)
    return ray_pool(treatment, settings, plan.pending, shards, [plan.target.destination, plan.target.manifests.folder])


def _finalise(plan: Plan, work: Work, threads: Threads) -> None:
    for output in work.finals:
        commit = Commit(plan.target, threads)
        work.sink.finalise(output, work.survey, lambda name: plan.records[name].tally(), commit)
        plan.records.update({record.name: record for record in commit.close()})
        for folder in {(plan.target.destination / part.name).parent for part in output.parts}:
            list(threads.wait(lambda file, folder=folder: (folder / file.name).delete(), list(folder.walk())))
            folder.sweep()
            folder.delete()


def _run_shards(plan: Plan, pool: Pool, sums: Counter[str], progress: Progress) -> Iterator[Work]:
    """Yields each recording's work as its last shard ends."""
    fresh = (_Attempt(number, shard) for number, work in enumerate(plan.work) for shard in work.shards(plan.target))
    again: deque[_Attempt] = deque()
    running: dict[Future[ShardResult], _Attempt] = {}
    left = [len(work.cuts) for work in plan.work]
    done = 0
    while any(left):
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
                sums["retries"] += 1
                continue
            result = future.result()
            plan.records.update({record.name: record for record in result.records})
            sums.update(result.sums)
            done += sum(record.frames + len(record.rejects) for record in result.records)
            left[attempt.work] -= 1
            if not left[attempt.work]:
                yield plan.work[attempt.work]
        progress("frames", min(plan.pending, done + pool.progress()), plan.pending)


def execute(plan: Plan, treatment: Treatment, settings: Settings, threads: Threads, progress: Progress) -> Execution:
    """Do what is left, adding to the plan's records."""
    large = plan.pending >= (LARGE_WITH_CLUSTER if os.environ.get("RAY_ADDRESS") else LARGE)
    execution = Execution(settings.executor if settings.executor != "auto" else "ray" if large else "local")
    with ThreadPoolExecutor(1, "finalise") as finaliser:
        finalising = [finaliser.submit(_finalise, plan, work, threads) for work in plan.work if not work.cuts]
        if any(work.cuts for work in plan.work):
            with _pool(plan, treatment, settings, execution.executor) as pool:
                for work in _run_shards(plan, pool, execution.sums, progress):
                    finalising.append(finaliser.submit(_finalise, plan, work, threads))
                execution.workers = pool.describe()
        for future in finalising:
            future.result()
    _tidy(plan, threads)
    return execution


def _tidy(plan: Plan, threads: Threads) -> None:
    """Clear away what killed processes left."""
    destination, manifests = plan.target.destination, plan.target.manifests
    if not destination.remote:
        for folder in {name.rpartition("/")[0] for name in plan.outputs}:
            (destination / folder).sweep()
        (destination / PARTS).delete()
    manifests.folder.sweep()
    manifests.compact(threads)
