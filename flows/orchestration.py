"""Running a flow's steps directly, or as a Prefect flow whose tasks they are."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")
_within_prefect = ContextVar("within_prefect", default=False)


class Steps(Protocol):
    flow_run_id: str | None

    def run(self, name: str, step: Callable[[], Result], *, retry: bool = False) -> Result:
        """With `retry`, Prefect tries the step again after a passing I/O error."""
        ...

    def summarise(self, table: Mapping[str, Any]) -> None: ...

    def describe(self, markdown: str) -> None: ...


class _Direct:
    flow_run_id: str | None = None

    def run(self, name: str, step: Callable[[], Result], *, retry: bool = False) -> Result:
        return step()

    def summarise(self, table: Mapping[str, Any]) -> None:
        pass

    def describe(self, markdown: str) -> None:
        pass


def orchestrate(name: str, parameters: dict[str, Any], flow: Callable[[Steps], Result], *, prefect: bool) -> Result:
    """Prefect is imported only if it is asked for, or PREFECT_API_URL is set. A flow within one is its subflow."""
    nested = _within_prefect.get()
    if not (nested or prefect or os.environ.get("PREFECT_API_URL")):
        return flow(_Direct())
    from .prefect_session import prefect_session

    with nullcontext() if nested else prefect_session():
        from .prefect_flow import run_flow

        token = _within_prefect.set(True)
        try:
            return run_flow(name, parameters, flow)
        finally:
            _within_prefect.reset(token)
