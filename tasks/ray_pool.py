"""Workers on Ray actors. Lost ones are replaced, and stalled ones ended. Only jobs and their results cross over."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path
from typing import Any

from ..ops.errors import TapetumError
from ..ops.storage import Location
from .pool import Job, Pool, WorkerFactory, WorkerLostError
from .ray_host import Setup, answer, host_class, start

START_SECONDS = 900  # time for an autoscaler to bring a node
Resources = dict[str, float]
Share = tuple[Resources, int]  # an actor's options, and the cores that it may use


@dataclass
class _Actor:
    """One Ray actor, and the jobs that it has in hand."""

    share: Share
    handle: Any
    starting: Future[dict[str, Any]]
    running: dict[Future[Any], Job] = field(default_factory=dict)
    alone: bool = False
    asking: Future[int] | None = None
    progress: int = 0
    changed: float = 0  # when it last took a job, ended one, or did a frame
    stalled: str | None = None
    lost: bool = False
    jobs: int = 0

    def load(self) -> int:
        for future in [future for future in self.running if future.done()]:
            self.lost |= isinstance(future.exception(), WorkerLostError)
            del self.running[future]
            self.asking, self.progress, self.changed = None, 0, time.monotonic()  # its count is now in a result
        return len(self.running)

    def ask(self) -> None:
        if self.asking and self.asking.done():
            self.lost |= isinstance(self.asking.exception(), WorkerLostError)
            if not self.asking.exception() and self.asking.result() != self.progress:
                self.progress, self.changed = self.asking.result(), time.monotonic()
        if self.asking is None or self.asking.done():
            self.asking = answer(self.handle.do.remote(methodcaller("progress")), "")


class _RayPool:
    """Work goes to actors as they come up, so a cluster that is partly busy slows a job and never stalls it."""

    def __init__(self, ray: Any, lanes: int, stall: float, probes: list[Path]) -> None:
        self._ray, self._lanes, self._stall, self._probes = ray, lanes, stall, probes
        self._remote = ray.remote(max_concurrency=lanes + 2)(host_class())
        self._actors: list[_Actor] = []
        self._gone: list[dict[str, Any]] = []
        self._staffed = time.monotonic()
        self._failed_starts = 0

    def restart(self, factory: WorkerFactory) -> None:
        self._setup = self._ray.put(pickle.dumps(Setup(factory, self._probes)))
        for number, actor in enumerate(self._actors):
            if actor.starting.done():
                actor.starting = start(actor.handle, self._setup, actor.share[1])
            else:  # a second start could overtake the first
                self._ray.kill(actor.handle)
                self._actors[number] = self._new(actor.share)
        self._staffed = time.monotonic()

    def _new(self, share: Share) -> _Actor:
        handle = self._remote.options(**share[0]).remote()
        return _Actor(share, handle, start(handle, self._setup, share[1]))

    def grow(self, share: Share) -> None:
        self._actors.append(self._new(share))

    def _ready(self) -> list[_Actor]:
        for number, actor in enumerate(self._actors):
            actor.load()
            if actor.starting.done() and isinstance(error := actor.starting.exception(), WorkerLostError):
                self._failed_starts += 1
                if self._failed_starts > 5 * len(self._actors):
                    raise TapetumError("Ray: workers keep dying as they start; check the nodes' memory") from error
            elif actor.lost:
                self._gone.append(actor.starting.result() | {"shards": actor.jobs, "lost": True})
            else:
                continue
            self._ray.kill(actor.handle)
            self._actors[number] = self._new(actor.share)
        if ready := [actor for actor in self._actors if actor.starting.done() and not _died(actor.starting)]:
            self._staffed, self._failed_starts = time.monotonic(), 0
        elif time.monotonic() > self._staffed + START_SECONDS:
            raise TapetumError("Ray: no worker could be placed in 15 minutes; see `ray status` for what is busy")
        return ready

    def _free(self, alone: bool) -> _Actor | None:
        ready = self._ready()
        # A second job only hides pauses. While other actors are still starting, it is left for them.
        limit = self._lanes if len(ready) == len(self._actors) and not alone else 1
        free = [actor for actor in ready if actor.load() < (1 if actor.alone else limit)]
        return min(free, key=_Actor.load, default=None)

    def has_room(self, *, alone: bool) -> bool:
        self._chosen = self._free(alone)
        return self._chosen is not None

    def submit(self, job: Job, *, alone: bool) -> Future[Any]:
        actor = self._chosen
        assert actor is not None
        outcome: Future[Any] = Future()

        def settle(reply: Future[Any]) -> None:
            if (error := reply.exception()) and actor.stalled:
                error = WorkerLostError(f"{job.subject}: {actor.stalled}; check the file and its storage")
            outcome.set_exception(error) if error else outcome.set_result(reply.result())

        answer(actor.handle.do.remote(job.do), job.subject).add_done_callback(settle)
        actor.running[outcome], actor.alone, actor.changed = job, alone, time.monotonic()
        actor.jobs += 1
        return outcome

    def progress(self) -> int:
        for actor in self._ready():
            actor.ask()
            limit = self._stall + max((job.grace for job in actor.running.values()), default=0)
            if actor.running and time.monotonic() > actor.changed + limit:
                actor.stalled, actor.lost = f"its Ray worker made no progress for {limit:.0f} s", True
        return sum(actor.progress for actor in self._actors if actor.running)

    def describe(self) -> list[dict[str, Any]]:
        return [actor.starting.result() | {"shards": actor.jobs} for actor in self._ready()] + self._gone

    def close(self) -> None:
        """Idle workers get a moment to clear their temporary files away."""
        idle = [actor for actor in self._actors if actor.starting.done() and not actor.load()]
        wait([answer(actor.handle.do.remote(methodcaller("close")), "") for actor in idle], timeout=3)
        for actor in self._actors:
            self._ray.kill(actor.handle)


def _died(starting: Future[Any]) -> bool:
    """Any other error of a start, such as unusable weights, ends the run."""
    return isinstance(starting.exception(), WorkerLostError) or not starting.result()


@contextmanager
def ray_pool(
    place: Callable[[list[Resources]], tuple[WorkerFactory, Sequence[Share]]],
    *,
    lanes: int,
    stall: float,
    folders: Sequence[Location] = (),
) -> Iterator[Pool]:
    """Within a Ray session. `place` is told the nodes' resources. Workers must see `folders`."""
    with ExitStack() as stack:
        import ray

        probes = []
        for folder in folders:
            if not folder.remote:
                probes.append(stack.enter_context((folder / "probe").scratch()))
                probes[-1].touch()
        factory, shares = place([node["Resources"] for node in ray.nodes() if node["Alive"]])
        pool = _RayPool(ray, lanes, stall, probes)
        stack.callback(pool.close)
        pool.restart(factory)
        for share in shares:
            pool.grow(share)
        yield pool
