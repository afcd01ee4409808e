"""A flow's steps as Prefect tasks. They are few and coarse: the shards within one go straight to Ray."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from prefect import flow, get_client, get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run

from ..ops.errors import PassingError
from ..tasks.steps import Result, Steps

_DRAIN_SECONDS, _SHOW_SECONDS = 30, 10
_FLOW = "tapetum-"  # the start of a flow's name, and so of the task that stands for a subflow


class PrefectSteps(Steps):
    """A flow's steps as tasks, each with a progress bar and a log of its own."""

    def __init__(self) -> None:
        self.count = 0
        self._bar: UUID | None = None
        self._shown = 0.0

    @classmethod
    def of_this_flow(cls) -> "PrefectSteps":
        steps = cls()
        steps.flow_run_id = str(flow_run.id)
        return steps

    def run(self, name: str, step: Callable[[], Result], *, retry: bool = False) -> Result:
        self.count += 1
        results: list[Result] = []  # kept from Prefect, which would walk through a plan of a million frames

        @task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=2 if retry else 0,
            retry_delay_seconds=5,
            retry_condition_fn=lambda _task, _run, state: isinstance(state.data, PassingError),  # pyright: ignore
        )
        def run_step() -> None:
            self._bar, self._shown = None, 0.0
            results.append(step())

        run_step()
        return results[0]

    def progress(self, what: str, done: int, total: int) -> None:
        finished = 0 < total == done
        if self._shown == math.inf or (time.monotonic() < self._shown + _SHOW_SECONDS and not finished):
            return
        self._shown = math.inf if finished else time.monotonic()
        self.log(f"{what}: {done} of {total}" if total else what)
        if total and self._bar:
            update_progress_artifact(self._bar, 100 * done / total)
        elif total:
            self._bar = create_progress_artifact(100 * done / total, description=what)  # pyright: ignore

    def log(self, line: str) -> None:
        get_run_logger().info("%s", line)

    def summarise(self, table: Mapping[str, Any]) -> None:
        create_table_artifact([dict(table)], description="Result")

    def describe(self, markdown: str) -> None:
        create_markdown_artifact(markdown, description="Summary")

    def drain(self) -> None:
        """Task runs reach the server as events, and are lost if either side stops before they are stored."""
        EventsWorker.drain_all(timeout=_DRAIN_SECONDS)
        APILogWorker.drain_all(timeout=_DRAIN_SECONDS)
        deadline = time.monotonic() + _DRAIN_SECONDS
        with get_client(sync_client=True) as client:
            while self.flow_run_id and time.monotonic() < deadline:
                mine = FlowRunFilter(id=FlowRunFilterId(any_=[self.flow_run_id]))  # pyright: ignore
                runs = [run for run in client.read_task_runs(flow_run_filter=mine) if not run.name.startswith(_FLOW)]
                if sum(bool(run.state and run.state.is_final()) for run in runs) >= self.count:
                    return
                time.sleep(0.1)


def run_flow(name: str, parameters: dict[str, Any], body: Callable[[Steps], Result]) -> Result:
    steps = PrefectSteps()
    results: list[Result] = []

    @flow(name=_FLOW + name, persist_result=False, validate_parameters=False)
    def run_body(settings: dict[str, Any]) -> None:
        steps.flow_run_id = str(flow_run.id)
        results.append(body(steps))

    try:
        run_body(parameters)
    finally:
        steps.drain()
    return results[0]
