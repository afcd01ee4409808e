"""What a pool of workers can do, and sending it jobs so that faults cost nothing."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Protocol

from ..ops.errors import PassingError, TapetumError

_PAUSES = (1, 2, 4, 8, 15, 30, 60)  # seconds before each further try after a passing error
DEATHS = 3  # of workers that held nothing else, after which the job is to blame
SLOWEST = 1e6  # bytes a second at which an input may be read without counting as stalled


class WorkerLostError(TapetumError):
    """A worker's process died, or stalled, with a job in hand."""


class Worker(Protocol):
    """What a pool needs of the object that runs its jobs."""

    def progress(self) -> int:
        """Frames done in the jobs now running."""
        ...

    def describe(self) -> dict[str, Any]: ...

    def close(self) -> None: ...


WorkerFactory = Callable[[int], Worker]
"""Makes a worker that owns so many cores. Picklable."""


@dataclass(frozen=True)
class Job:
    """Safe to do twice, and picklable."""

    subject: str
    do: Callable[[Any], Any]  # is given the worker
    grace: float = 0  # seconds for which it may show no progress, on top of the pool's limit


class Pool(Protocol):
    """A set of workers that take jobs."""

    def has_room(self, *, alone: bool) -> bool:
        """With `alone`, for a job that is to have a worker to itself."""
        ...

    def submit(self, job: Job, *, alone: bool) -> Future[Any]: ...

    def progress(self) -> int: ...

    def describe(self) -> list[dict[str, Any]]:
        """Where each worker ran, and on what."""
        ...

    def restart(self, factory: WorkerFactory) -> None:
        """Replace the workers, which must be idle."""
        ...


@dataclass
class _Attempt:
    """A job, and how its earlier tries ended."""

    tag: Any
    job: Job
    errors: int = 0
    deaths: int = 0
    not_before: float = 0


class Dispatcher:
    """Sends jobs to a pool, and does all the retrying.

    A job whose worker died is next given one to itself. That tells a lost node from a job that kills.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.retries = 0
        self._first: deque[_Attempt] = deque()

    def add(self, tag: Any, job: Job) -> None:
        """While `run` is under way: do this next."""
        self._first.append(_Attempt(tag, job))

    def drop(self, unwanted: Callable[[Any], bool]) -> None:
        """Forget the waiting retries with such tags."""
        self._first = deque(attempt for attempt in self._first if not unwanted(attempt.tag))

    def _again(self, attempt: _Attempt, error: BaseException | None) -> bool:
        if isinstance(error, PassingError) and attempt.errors < len(_PAUSES):
            attempt.not_before = time.monotonic() + _PAUSES[attempt.errors]
            attempt.errors += 1
        elif isinstance(error, WorkerLostError) and attempt.deaths < DEATHS:
            attempt.not_before = time.monotonic() + 1  # by then a lost node's other workers are known to be gone
            attempt.deaths += 1
        else:
            return False
        self._first.append(attempt)
        self.retries += 1
        return True

    def run(
        self, jobs: Iterable[tuple[Any, Job]], tick: Callable[[], None]
    ) -> Generator[tuple[Any, Future[Any]], None, None]:
        """Yields each job's tag and outcome as it ends, well or badly. `tick` is called four times a second."""
        fresh = (_Attempt(*pair) for pair in jobs)
        upcoming = next(fresh, None)
        running: dict[Future[Any], _Attempt] = {}
        while running or self._first or upcoming:
            while attempt := self._first[0] if self._first else upcoming:  # nothing new starts while a retry waits
                if attempt.not_before > time.monotonic() or not self.pool.has_room(alone=attempt.deaths > 0):
                    break
                running[self.pool.submit(attempt.job, alone=attempt.deaths > 0)] = attempt
                if self._first:
                    self._first.popleft()
                else:
                    upcoming = next(fresh, None)
            for future in wait(running or [Future()], timeout=0.25, return_when=FIRST_COMPLETED).done:
                if not self._again(attempt := running.pop(future), future.exception()):
                    yield attempt.tag, future
            self.pool.progress()  # which is when a pool notices stalled and lost workers
            tick()
