"""Running a flow's steps directly, or as a Prefect flow whose tasks they are."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from ..tasks.steps import Result, Steps

_within_prefect = ContextVar("within_prefect", default=False)


def orchestrate(name: str, parameters: dict[str, Any], flow: Callable[[Steps], Result], *, prefect: bool) -> Result:
    """Prefect is imported only if it is asked for, or PREFECT_API_URL is set. A flow within one is its subflow."""
    nested = _within_prefect.get()
    if not (nested or prefect or os.environ.get("PREFECT_API_URL")):
        return flow(Steps())
    from .prefect_session import prefect_session

    with nullcontext() if nested else prefect_session():
        from .prefect_flow import run_flow

        token = _within_prefect.set(True)
        try:
            return run_flow(name, parameters, flow)
        finally:
            _within_prefect.reset(token)
