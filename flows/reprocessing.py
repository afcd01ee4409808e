"""`tapetum reprocess`: bringing a schedule's results up to date."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ..catalog.lease import BusyError, Lease
from ..catalog.logbook import Outcome
from ..catalog.store import Store
from ..ops.errors import InputError, TapetumError
from ..ops.index.creation import parse_memory
from ..ops.options import ReprocessOptions
from ..ops.schedule.config import MANUAL, Config
from ..ops.slam.engines import engine_for
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.destination import check_apart
from ..tasks.result import Frames
from ..tasks.run import Run
from ..tasks.schedule.agenda import Agenda, PendingLog, plan_agenda
from ..tasks.schedule.estimate import CostEstimate, estimate
from ..tasks.schedule.schedule import Schedule, read_pointer
from ..tasks.schedule.schedule_run import ScheduleRun, census
from ..tasks.steps import Progress, Steps
from .orchestration import orchestrate
from .pipeline_flow import Context, running
from .reporting import publish_report
from .signatures import takes

_STUCK = 8  # times the limit for a stalled worker, after which a silent run that holds the lease is an error


def _overridden(config: Config, options: ReprocessOptions) -> Config:
    values = config.model_dump()
    for table, key in (("enhance", "model"), ("index", "descriptor"), ("run", "executor")):
        if (value := getattr(options, key)) and values[table] is None:
            raise InputError(f"--{key} {value}: the schedule has no [{table}] table to use it in")
        if value:
            values[table][key] = value
    return Config.parsed(values, config.name, MANUAL)


def _chosen(agenda: Agenda, options: ReprocessOptions) -> list[PendingLog]:
    """A sample is the same logs each time, spread evenly over their names."""
    names = sorted(log.name for log in agenda.logs)
    if options.only:
        names = [name for name in names if any(name == one or fnmatchcase(name, one) for one in options.only)]
        if not names:
            raise InputError(f"--only {options.only[0]}: no log is named like this; `--dry-run` lists the names")
    if options.sample and options.sample < len(names):
        names = [names[number * len(names) // options.sample] for number in range(options.sample)]
    chosen = set(names)
    return [due for due in agenda.pending if due.log.name in chosen]


@dataclass(frozen=True)
class ReprocessResult:
    """What a schedule's run did, or would do."""

    run_id: str | None  # none for a dry run
    status: str  # done, partial, skipped or dry run
    frames: Frames = field(default_factory=lambda: Frames(0, 0, 0, 0))
    logs: dict[str, int] = field(default_factory=dict)  # how many there are, by their state
    outcomes: list[Outcome] = field(default_factory=list)  # of this run
    set_aside: dict[str, str] = field(default_factory=dict)  # by any run, with the reason
    plan: list[CostEstimate] = field(default_factory=list)  # of a dry run
    versions: dict[str, str] = field(default_factory=dict)  # the folders that this run works on, by stage
    current: dict[str, str] = field(default_factory=dict)  # those that the pointer names
    report: str | None = None
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)


def open_config(config: PathLike, store: PathLike | None) -> Config:
    """Checked as far as can be without its source, and with the store that it is to use."""
    read = Config.read(locate(config))
    read = read.model_copy(update={"store": str(Store.at(store or read.store).location)})
    check_apart(locate(read.source), locate(read.output), locate(read.store or ""))
    if read.index and read.index.memory:
        parse_memory(read.index.memory)
    if read.slam:
        engine_for(read.slam)
    return read


def _places(schedule: Schedule) -> dict[str, Any]:
    current = schedule.pointer.recipe.versions if schedule.pointer.recipe else {}
    kinds = {"versions": schedule.recipe.versions, "current": current}
    return {kind: {stage: str(schedule.output / name) for stage, name in own.items()} for kind, own in kinds.items()}


def _dry_run(config: Config, options: ReprocessOptions) -> ReprocessResult:
    schedule = Schedule.open(config, Store.at(config.store), upgrade=options.upgrade)
    with Threads(usable_cores()) as threads:
        pending = _chosen(agenda := plan_agenda(schedule, threads, retry=options.retry), options)
        plan, basis = estimate(schedule, pending, threads)
    frames, logs, aside = census(schedule, agenda, [])
    notes = [*schedule.notes, f"estimated from {basis}"] if plan else schedule.notes
    metrics = {
        name: float(sum(getattr(one, name) or 0 for one in plan)) for name in ("seconds", "bytes_read", "bytes_written")
    }
    return ReprocessResult(
        None, "dry run", frames, logs, [], aside, plan, notes=notes, metrics=metrics, **_places(schedule)
    )


def _bring_up_to_date(config: Config, options: ReprocessOptions, context: Context, lease: Lease) -> ReprocessResult:
    run, store, pipeline, threads = context
    steps, started = pipeline.steps, run.seconds

    def plan() -> tuple[Schedule, Agenda]:
        pipeline.progress("planning", 0, 0)
        schedule = Schedule.open(config, store, upgrade=options.upgrade)
        if not options.trial:
            schedule.check_owner()
        return schedule, plan_agenda(schedule, threads, retry=options.retry)

    schedule, agenda = steps.run("plan", plan, retry=True)
    planning, logs = {"seconds.plan": run.seconds - started}, _chosen(agenda, options)
    work = ScheduleRun(schedule, agenda, run, pipeline, threads, trial=options.trial)
    work.begin()
    work.process(logs)
    lease.renew()
    pipeline.progress("recording", 0, 0)
    status, frames, states, aside, metrics = steps.run("record", lambda: work.end(planning))
    report = publish_report(store, run.id, steps, with_page=bool(work.outcomes))
    rest = {"report": report, "notes": schedule.notes, "metrics": metrics} | _places(schedule)
    return ReprocessResult(run.id, status, frames, states, work.outcomes, aside, **rest)


def _roll_back(config: Config, run: Run) -> ReprocessResult:
    store, output = Store.at(config.store), locate(config.output)
    pointer = read_pointer(config, store).rolled_back(output)
    for version in pointer.recipe.versions.values() if pointer.recipe else ():
        if next((output / version).walk(), None) is None:
            raise InputError(f"{output / version}: the earlier version is gone; name its weights in the file instead")
    pointer.write(output, run.id)
    run.finish("done")
    current = {stage: str(output / name) for stage, name in (pointer.recipe.versions if pointer.recipe else {}).items()}
    return ReprocessResult(run.id, "done", versions=current, current=current)


def run_schedule(
    config: Config, options: ReprocessOptions, steps: Steps, progress: Progress, *, patient: bool
) -> ReprocessResult:
    """Runs on one output take turns. One that is not `patient` is skipped instead."""
    output, command = locate(config.output), "rollback" if options.rollback else "reprocess"
    settings = config.described() | options.model_dump(exclude={"store", "executor", "prefect", "dry_run", "rollback"})
    places = {"source": str(locate(config.source)), "output": str(output)}

    def noted(stage: str, done: int, total: int) -> None:
        lease.note(stage)
        progress(stage, done, total)

    with running(
        command, Store.at(config.store), config.run, settings, steps, noted, config.topics, **places
    ) as context:
        lease = Lease(output, f"run {(run := context.run).id}")
        try:
            lease.acquire(lambda stage: progress(stage, 0, 0), patient=patient)
        except BusyError as busy:
            if busy.idle_seconds > _STUCK * 60 * config.run.stall_minutes:
                raise TapetumError(
                    f"{busy}, but has shown no sign for {busy.idle_seconds / 60:.0f} minutes; end it"
                ) from None
            run.finish("skipped", error=str(busy))
            return ReprocessResult(run.id, "skipped", notes=[str(busy)])
        with lease.kept():
            return _roll_back(config, run) if options.rollback else _bring_up_to_date(config, options, context, lease)


@takes(ReprocessOptions)
def reprocess(config: PathLike, *, options: ReprocessOptions, progress: Progress) -> ReprocessResult:
    """Do whatever the schedule in the TOML file `config` has not done yet.

    `sample`, `only`, `model` and `descriptor` make it a trial, whose results do not become the current ones.
    """
    if options.rollback and (options.dry_run or options.trial or options.retry or options.upgrade):
        raise InputError("--rollback only moves the pointer; give it alone")
    read = _overridden(open_config(config, options.store), options)
    if options.dry_run:
        return _dry_run(read, options)

    def flow(steps: Steps) -> ReprocessResult:
        return run_schedule(read, options, steps, progress, patient=True)

    return orchestrate("reprocess", read.described(), flow, prefect=options.prefect and not options.rollback)
