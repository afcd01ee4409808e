"""The Prefect flow that `serve` and `deploy` register. Importing this imports Prefect."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed

from ..ops.errors import TapetumError
from ..ops.options import ReprocessOptions
from ..ops.schedule.config import MANUAL, Config
from ..tasks.steps import no_progress
from .prefect_flow import PrefectSteps
from .reprocessing import open_config, run_schedule


@flow(name="tapetum-reprocess", persist_result=False)
def fire(file: str | None = None, store: str | None = None, settings: dict[str, Any] | None = None) -> State[Any]:
    """Bring a schedule's results up to date: from its TOML `file` as it now is, or from a file's `settings`."""
    steps = PrefectSteps.of_this_flow()
    try:
        config = open_config(file, store) if file else Config.parsed(settings or {}, "the deployment", MANUAL)
        result = run_schedule(config, ReprocessOptions(), steps, no_progress, patient=False)
    except TapetumError as error:
        return Failed(message=str(error))
    finally:
        steps.drain()
    logs = ", ".join(f"{number} {state}" for state, number in result.logs.items())
    name = "Completed" if result.status == "done" else result.status.title()
    return Completed(name=name, message="; ".join([f"run {result.run_id}", *filter(None, [logs]), *result.notes]))
