"""How a run shows what it is doing: as progress, and as the steps of a flow."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Told what is being done, how many frames or steps of it are done, and how many there are."""


def no_progress(_stage: str, _done: int, _total: int) -> None:
    pass


class Steps:
    """A flow's steps, run directly. Under Prefect, a subclass makes a task of each."""

    flow_run_id: str | None = None

    def run(self, name: str, step: Callable[[], Result], *, retry: bool = False) -> Result:
        """With `retry`, Prefect tries the step again after a passing I/O error."""
        return step()

    def progress(self, what: str, done: int, total: int) -> None:
        """Of the step that is running."""

    def log(self, line: str) -> None:
        """For whoever reads the flow's log."""

    def summarise(self, table: Mapping[str, Any]) -> None:
        """The flow's result, as one row."""

    def describe(self, markdown: str) -> None:
        """The flow's result, in words."""
