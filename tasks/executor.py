"""The one place that chooses between this process and Ray, and that owns the session and the workers."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

from ..ops.options import ExecutorOptions
from ..ops.storage import Location
from .local_pool import local_pool
from .pool import Dispatcher, WorkerFactory
from .ray_pool import Resources, Share, ray_pool
from .ray_session import ray_session

# How many of each repay starting Ray, and how many repay joining a cluster that is already there.
_LARGE = {"frames": (5000, 256), "trials": (50, 2), "trainings": (float("inf"), 1)}


@dataclass(frozen=True)
class WorkerSpec:
    """The workers that some jobs need."""

    kind: str  # what they work on: frames, trials or trainings
    factory: Callable[[int], WorkerFactory]  # is told how many workers there are
    place: Callable[[list[Resources], bool], Sequence[Share]]  # from Ray's nodes, and whether they are private
    local_cores: Sequence[int]  # of each worker in this process
    lanes: int = 1  # jobs at once on each
    models: Hashable = None  # workers load again when this changes; with None, any of the kind will do
    folders: Sequence[Location] = ()  # that they must be able to see


class Executor:
    """Keeps one pool of workers open at a time, for as long as jobs of its kind follow each other."""

    def __init__(self, options: ExecutorOptions) -> None:
        self._options = options
        self.name = options.executor  # "auto" until `choose` has been told of enough work, or `dispatcher` is called
        self.workers: list[dict[str, Any]] = []  # that worked on frames
        self.retries = 0
        self._session, self._pool = ExitStack(), ExitStack()
        self._private: bool | None = None
        self._open: tuple[WorkerSpec, str, Dispatcher] | None = None
        self.count = 1  # of the workers that are open

    def choose(self, kind: str, amount: int, *, estimate: bool = False) -> None:
        """An `estimate` only ever chooses a cluster, so that what it is an estimate of can be read there."""
        cluster = bool(os.environ.get("RAY_ADDRESS"))
        if self.name == "auto" and (cluster or not estimate):
            self.name = "ray" if amount >= _LARGE[kind][cluster] else "auto" if estimate else "local"

    def connect(self) -> None:
        """Join or start Ray now if it has been chosen, so that other runs within this one share it."""
        if self.name == "ray" and self._private is None:
            self._private = self._session.enter_context(ray_session())

    def dispatcher(self, spec: WorkerSpec, *, here: bool = False) -> Dispatcher:
        """With `here`, or until Ray is chosen, the workers are in this process."""
        where = "ray" if self.name == "ray" and not here else "local"
        if self._open is None or (self._open[0].kind, self._open[1]) != (spec.kind, where):
            self.release()
            self._open = spec, where, self._start(spec, where)
        elif spec.models not in (None, self._open[0].models):
            self._open = spec, where, self._open[2]
            self._open[2].pool.restart(spec.factory(self.count))
        return self._open[2]

    def _start(self, spec: WorkerSpec, where: str) -> Dispatcher:
        def place(nodes: list[Resources]) -> tuple[WorkerFactory, Sequence[Share]]:
            self.count = len(shares := spec.place(nodes, bool(self._private)))
            return spec.factory(self.count), shares

        if where == "local":
            self.count = len(spec.local_cores)
            pool = local_pool(spec.factory(self.count), spec.local_cores, spec.lanes)
        else:
            self.connect()
            stall = 60 * self._options.stall_minutes
            pool = ray_pool(place, lanes=spec.lanes, stall=stall, folders=() if self._private else spec.folders)
        return Dispatcher(self._pool.enter_context(pool))

    def release(self) -> None:
        """Let the workers go, and note where they ran."""
        with self._pool:
            if self._open:
                (spec, _, dispatcher), self._open = self._open, None
                self.retries += dispatcher.retries
                if spec.kind == "frames" and spec.models is not None:
                    self.workers = dispatcher.pool.describe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._session:
            self._pool.close()
