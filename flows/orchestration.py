"""Running a flow's steps directly, or as a Prefect flow whose tasks they are."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Steps(Protocol):
    flow_run_id: str | None

    def run(self, name: str, step: Callable[[], Result], *, retry: bool = False) -> Result:
        """With `retry`, Prefect tries the step again after a passing I/O error."""
        ...

    def summarise(self, table: Mapping[str, Any]) -> None: ...


class _Direct:
    flow_run_id: str | None = None

    def run(self, name: str, step: Callable[[], Result], *, retry: bool = False) -> Result:
        return step()

    def summarise(self, table: Mapping[str, Any]) -> None:
        pass


def orchestrate(name: str, parameters: dict[str, Any], flow: Callable[[Steps], Result], *, prefect: bool) -> Result:
    """Prefect is imported only if it is asked for, or PREFECT_API_URL is set."""
    if not (prefect or os.environ.get("PREFECT_API_URL")):
        return flow(_Direct())
    from .prefect_session import prefect_session

    with prefect_session():
        from .prefect_flow import run_flow

        return run_flow(name, parameters, flow)
