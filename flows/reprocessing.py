"""`tapetum reprocess`: bringing a schedule's results up to date."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ..catalog.lease import BusyError, Lease
from ..catalog.logbook import Outcome
from ..catalog.store import Store
from ..ops.errors import InputError, TapetumError
from ..ops.index.creation import parse_memory
from ..ops.schedule.config import MANUAL, Config
from ..ops.slam.engines import engine_for
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.destination import check_apart
from ..tasks.job import Progress, no_progress
from ..tasks.result import Frames
from ..tasks.run import Run, recorded_run
from ..tasks.schedule.agenda import Agenda, Chore, plan_agenda
from ..tasks.schedule.estimate import Estimate, estimate
from ..tasks.schedule.setting import Schedule, read_pointer, settings_of
from ..tasks.schedule.shift import Shift, census
from .orchestration import Steps, orchestrate
from .reporting import publish_report

_STUCK = 8  # times the limit for a stalled worker, after which a silent run that holds the lease is an error


@dataclass(frozen=True)
class Wishes:
    """How a run departs from its schedule's file."""

    sample: int | None = None
    only: Sequence[str] = ()
    model: str | None = None
    descriptor: str | None = None
    retry: bool = False
    upgrade: bool = False

    @property
    def trial(self) -> bool:
        """A trial changes neither the pointer nor the pins."""
        return bool(self.sample or self.only or self.model or self.descriptor)

    def applied(self, config: Config) -> Config:
        values = config.model_dump()
        for table, key, wish in (("enhance", "model", self.model), ("index", "descriptor", self.descriptor)):
            if wish and values[table] is None:
                raise InputError(f"--{key} {wish}: the schedule has no [{table}] table to use it in")
            if wish:
                values[table][key] = wish
        return Config.parsed(values, config.name, MANUAL)

    def choose(self, agenda: Agenda) -> list[Chore]:
        """A sample is the same logs each time, spread evenly over their names."""
        names = sorted(log.name for log in agenda.logs)
        if self.only:
            names = [name for name in names if any(name == one or fnmatchcase(name, one) for one in self.only)]
            if not names:
                raise InputError(f"--only {self.only[0]}: no log is named like this; `--dry-run` lists the names")
        if self.sample and self.sample < len(names):
            names = [names[number * len(names) // self.sample] for number in range(self.sample)]
        chosen = set(names)
        return [chore for chore in agenda.chores if chore.log.name in chosen]


@dataclass(frozen=True)
class ReprocessResult:
    run_id: str | None  # none for a dry run
    status: str  # done, partial, skipped or dry run
    frames: Frames = field(default_factory=lambda: Frames(0, 0, 0, 0))
    logs: dict[str, int] = field(default_factory=dict)  # how many there are, by their state
    outcomes: list[Outcome] = field(default_factory=list)  # of this run
    set_aside: dict[str, str] = field(default_factory=dict)  # by any run, with the reason
    plan: list[Estimate] = field(default_factory=list)  # of a dry run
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
    settings_of(read)
    if read.index:
        parse_memory(read.index.memory)
    if read.slam:
        engine_for(read.slam)
    return read


def _places(schedule: Schedule) -> dict[str, Any]:
    current = schedule.pointer.recipe.versions if schedule.pointer.recipe else {}
    kinds = {"versions": schedule.recipe.versions, "current": current}
    return {kind: {stage: str(schedule.output / name) for stage, name in own.items()} for kind, own in kinds.items()}


def _dry_run(config: Config, wishes: Wishes) -> ReprocessResult:
    schedule = Schedule.open(config, Store.at(config.store), upgrade=wishes.upgrade)
    with Threads(usable_cores()) as threads:
        chores = wishes.choose(agenda := plan_agenda(schedule, threads, retry=wishes.retry))
        plan, basis = estimate(schedule, chores, threads)
    frames, logs, aside = census(schedule, agenda, [])
    notes = schedule.notes + [f"estimated from {basis}"] * bool(plan)
    metrics = {
        name: float(sum(getattr(one, name) or 0 for one in plan)) for name in ("seconds", "bytes_read", "bytes_written")
    }
    return ReprocessResult(
        None, "dry run", frames, logs, [], aside, plan, notes=notes, metrics=metrics, **_places(schedule)
    )


def _bring_up_to_date(
    config: Config, wishes: Wishes, run: Run, lease: Lease, steps: Steps, progress: Progress
) -> ReprocessResult:
    with Threads(usable_cores()) as threads:
        started = run.seconds

        def plan() -> tuple[Schedule, Agenda]:
            progress("planning", 0, 0)
            schedule = Schedule.open(config, Store.at(config.store), upgrade=wishes.upgrade)
            return schedule, plan_agenda(schedule, threads, retry=wishes.retry)

        schedule, agenda = steps.run("plan", plan, retry=True)
        planning, chores = run.seconds - started, wishes.choose(agenda)
        shift = Shift(schedule, agenda, run, threads, progress, trial=wishes.trial)
        shift.begin()
        if chores:
            with shift.cluster():
                steps.run("process", lambda: shift.process(chores))
                if shift.tracking:
                    steps.run("slam", shift.track)
        lease.renew()
        progress("recording", 0, 0)
        status, frames, logs, aside, metrics = steps.run("record", lambda: shift.end({"seconds.plan": planning}))
    report = publish_report(schedule.store, run.id, steps, with_page=bool(shift.outcomes))
    places = _places(schedule)
    return ReprocessResult(
        run.id,
        status,
        frames,
        logs,
        shift.outcomes,
        aside,
        report=report,
        notes=schedule.notes,
        metrics=metrics,
        **places,
    )


def _roll_back(config: Config, run: Run) -> ReprocessResult:
    store, output = Store.at(config.store), locate(config.output)
    (pointer := read_pointer(config, store).rolled_back(output)).write(output, run.id)
    run.finish("done")
    current = {stage: str(output / name) for stage, name in (pointer.recipe.versions if pointer.recipe else {}).items()}
    return ReprocessResult(run.id, "done", versions=current, current=current)


def run_schedule(
    config: Config, wishes: Wishes, steps: Steps, progress: Progress, *, patient: bool, rollback: bool = False
) -> ReprocessResult:
    """Runs on one output take turns. One that is not `patient` is skipped instead."""
    output, command = locate(config.output), "rollback" if rollback else "reprocess"
    columns = {"source": str(locate(config.source)), "output": str(output), "flow_run_id": steps.flow_run_id}
    with recorded_run(Store.at(config.store), command, config.described() | asdict(wishes), **columns) as run:
        lease = Lease(output, f"run {run.id}")
        try:
            lease.acquire(lambda stage: progress(stage, 0, 0), patient=patient)
        except BusyError as busy:
            if busy.idle_seconds > _STUCK * 60 * config.run.stall_minutes:
                raise TapetumError(
                    f"{busy}, but has shown no sign for {busy.idle_seconds / 60:.0f} minutes; end it"
                ) from None
            run.finish("skipped", error=str(busy))
            return ReprocessResult(run.id, "skipped", notes=[str(busy)])

        def noted(stage: str, done: int, total: int) -> None:
            lease.note(stage)
            progress(stage, done, total)

        with lease.kept():
            return _roll_back(config, run) if rollback else _bring_up_to_date(config, wishes, run, lease, steps, noted)


def reprocess(
    config: PathLike,
    *,
    dry_run: bool = False,
    sample: int | None = None,
    only: Sequence[str] = (),
    model: PathLike | None = None,
    descriptor: PathLike | None = None,
    retry: bool = False,
    upgrade: bool = False,
    rollback: bool = False,
    executor: str | None = None,
    prefect: bool = True,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> ReprocessResult:
    """Do whatever the schedule in the TOML file `config` has not done yet.

    `sample`, `only`, `model` and `descriptor` make it a trial, whose results do not become the current ones.
    """
    if sample is not None and sample < 1:
        raise InputError(f"--sample {sample}: too few; give 1 or more")
    names = (None if one is None else str(one) for one in (model, descriptor))
    wishes = Wishes(sample, (only,) if isinstance(only, str) else tuple(only), *names, retry=retry, upgrade=upgrade)
    if rollback and (dry_run or wishes != Wishes()):
        raise InputError("--rollback only moves the pointer; give it alone")
    read = wishes.applied(open_config(config, store))
    if executor:
        read = Config.parsed(
            read.model_dump() | {"run": read.run.model_dump() | {"executor": executor}}, config, MANUAL
        )
    if dry_run:
        return _dry_run(read, wishes)

    def flow(steps: Steps) -> ReprocessResult:
        return run_schedule(read, wishes, steps, progress, patient=True, rollback=rollback)

    return orchestrate("reprocess", read.described(), flow, prefect=prefect and not rollback)
