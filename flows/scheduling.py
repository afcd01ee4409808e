"""`tapetum serve` and `tapetum deploy`: a schedule as a Prefect deployment."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..catalog.store import Store
from ..catalog.tables import Catalog, quote
from ..ops.errors import InputError, one_line
from ..ops.schedule.config import MANUAL, Config
from ..ops.storage import PathLike, locate
from .prefect_session import prefect_session
from .reprocessing import open_config

_AT_ONCE = 2  # so that a firing beside a run under way can look at it, and say if it is stuck


@dataclass(frozen=True)
class Deployment:
    """A schedule as Prefect has it."""

    name: str
    id: str
    schedule: str | None
    timezone: str
    work_pool: str | None


def _deployment(config: Config, parameters: dict[str, Any], **options: Any) -> Any:
    from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
    from prefect.deployments.runner import RunnerDeployment
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from .scheduled import fire

    try:
        schedules = [Cron(config.schedule, timezone=config.timezone)] if config.schedule else []
    except ValueError as error:
        raise InputError(
            f"schedule: Prefect does not take this cron line ({one_line(error, 100)}); see {MANUAL}"
        ) from error
    return RunnerDeployment.from_flow(
        fire,
        config.name,
        schedules=schedules,
        parameters=parameters,
        # Firings that were missed come due together. One run does the work of them all.
        concurrency_limit=ConcurrencyLimitConfig(
            limit=_AT_ONCE, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        ),
        entrypoint_type=EntrypointType.MODULE_PATH,
        description=f"Brings {config.output} up to date with {config.source}",
        **options,
    )


def _missed_a_firing(config: Config) -> bool:
    catalog, due = Catalog(Store.at(config.store)), config.last_firing()
    query = (
        "SELECT max(started) AS last FROM runs WHERE command = 'reprocess' AND status IN ('done', 'partial') "
        f"AND output = {quote(str(locate(config.output)))}"
    )
    last = catalog.sql(query, ["runs"])[0]["last"] if catalog.store.exists() else None
    return last is None or (due is not None and last < due)


def serve(
    config: PathLike, *, store: PathLike | None = None, on_ready: Callable[[Deployment], None] = lambda _: None
) -> Deployment:
    """Run a schedule at its times, until interrupted. It runs at once if its last firing was missed.

    The file is read again for each run; a change to its `schedule`, `timezone` or `name` needs a restart.
    """
    read = open_config(config, store)
    if read.schedule is None:
        raise InputError(f'{locate(config)}: it has no schedule; add one, such as schedule = "0 3 * * *"')
    with prefect_session(scheduling=True) as api:
        import asyncio
        from unittest import mock

        from prefect import get_client
        from prefect.exceptions import TerminationSignal
        from prefect.runner import Runner

        runner = Runner(name=read.name, limit=_AT_ONCE + 1, prefetch_seconds=0, query_seconds=2)
        parameters = {"file": str(locate(config)), "store": store and str(locate(store))}
        identity: Any = runner.add_deployment(_deployment(read, parameters, paused=False))
        if _missed_a_firing(read):
            get_client(sync_client=True).create_flow_run_from_deployment(identity)
        on_ready(served := Deployment(read.name, str(identity), read.schedule, read.timezone, None))
        try:
            with mock.patch.dict(os.environ, api.environment()):
                asyncio.run(runner.start())
        except (KeyboardInterrupt, TerminationSignal):
            pass
    return served


def deploy(config: PathLike, *, work_pool: str, image: str | None = None, store: PathLike | None = None) -> Deployment:
    """Register a schedule with a work pool of the Prefect server at PREFECT_API_URL.

    The file's settings go into the deployment, so workers need not see it. Deploy again after changing it.
    """
    read = open_config(config, store)
    if not os.environ.get("PREFECT_API_URL"):
        raise InputError("PREFECT_API_URL is not set; set it to your Prefect server, or use `tapetum serve`")
    if not (store or os.environ.get("TAPETUM_STORE") or Config.read(locate(config)).store):
        raise InputError(f"{locate(config)}: it names no store, and workers do not share your default; add `store`")
    with prefect_session():
        from prefect import get_client

        pools = [pool.name for pool in get_client(sync_client=True).read_work_pools()]
        if work_pool not in pools:
            known = f"choose {', '.join(pools)}, or " if pools else ""
            raise InputError(
                f"--work-pool {work_pool}: Prefect has no such pool; {known}use `prefect work-pool create`"
            )
        variables = {"image": image} if image else {}
        deployment = _deployment(read, {"settings": read.model_dump(mode="json")}, job_variables=variables)
        identity = deployment.apply(work_pool_name=work_pool)
    return Deployment(read.name, str(identity), read.schedule, read.timezone, work_pool)
