"""One run of a schedule, from its agenda to its rows in the catalog."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from typing import Any

from ...catalog.logbook import GRAVEST_FIRST, MADE, Outcome
from ...ops.errors import InputError
from ...ops.index.versions import find_latest
from ...ops.keys import digest
from ...ops.sensor.notes import sensor_notes
from ...ops.threads import Threads
from ..dispatch import Execution
from ..job import Progress
from ..ray_session import ray_session
from ..result import Frames, index_made, run_metrics
from ..run import Run
from .agenda import Agenda, Chore, is_complete, standing
from .setting import Schedule

_BATCH_LOGS, _BATCH_BYTES = 256, 256 << 30  # surveyed together, and held in the driver's memory meanwhile


def _batches(chores: Sequence[Chore]) -> Iterator[list[Chore]]:
    batch, size = [], 0
    for chore in chores:
        batch.append(chore)
        size += chore.log.size
        if len(batch) == _BATCH_LOGS or size >= _BATCH_BYTES or chore is chores[-1]:
            yield batch
            batch, size = [], 0


def census(
    schedule: Schedule, agenda: Agenda, fresh: Sequence[Outcome]
) -> tuple[Frames, dict[str, int], dict[str, str]]:
    """The frames of the logs that have results, the number of logs in each state, and why some are set aside."""
    redone, owed = {(one.log, one.stage) for one in fresh}, {chore.log.name: chore.why for chore in agenda.chores}
    states, aside, total, written, rejected = Counter(total=len(agenda.logs)), {}, 0, 0, 0
    for log in agenda.logs:
        if any((log.name, stage) not in redone for stage in owed.get(log.name, ())):
            states["to do"] += 1
            continue
        outcomes = standing(schedule, log)
        gravest = min(outcomes, key=lambda outcome: GRAVEST_FIRST.index(outcome.status))
        states[gravest.status] += 1
        if gravest.status == "set aside":
            aside[log.name] = gravest.reason or ""
        if made := [one for one in outcomes if one.status in MADE and not one.stage.startswith("slam")]:
            frames, bad = max(one.frames for one in made), max(one.rejected for one in made)
            new = max(one.written if (log.name, one.stage) in redone else 0 for one in made)
            total, rejected, written = total + frames, rejected + bad, written + min(new, frames - bad)
    return Frames(total, written, total - written - rejected, rejected), dict(states), aside


class Shift:
    def __init__(
        self, schedule: Schedule, agenda: Agenda, run: Run, threads: Threads, progress: Progress, *, trial: bool
    ) -> None:
        self._schedule, self._agenda, self._run, self._trial = schedule, agenda, run, trial
        self._threads, self._progress = threads, progress
        self._execution = Execution(schedule.settings, schedule.settings.executor)
        self.outcomes: list[Outcome] = []
        self.tracking: list[Any] = []

    def _point(self, **changes: Any) -> None:
        schedule = self._schedule
        if (pointer := schedule.pointer.model_copy(update=changes)) != schedule.written_pointer:
            pointer.write(schedule.output, self._run.id)
        schedule.pointer = schedule.written_pointer = pointer

    def begin(self) -> None:
        """The weights are kept, and pinned, before anything is made with them."""
        schedule, recipe = self._schedule, self._schedule.recipe
        for weights in schedule.shelf.fresh.values():
            schedule.store.keep_weights(weights)
        if not self._trial:
            self._point(pins=schedule.shelf.pins, wanted=recipe)
        elif schedule.written_pointer is None:
            self._point()
        stage = recipe.enhance.model if recipe.enhance else recipe.index.descriptor if recipe.index else None
        settings = {"recipe": recipe.model_dump(), "versions": schedule.versions}
        self._run.amend(settings, model=stage and stage.name, weights_sha256=stage and stage.sha256)

    def cluster(self) -> AbstractContextManager[Any]:
        return ray_session() if self._execution.executor == "ray" else nullcontext()

    def _note(self, outcomes: list[Outcome]) -> None:
        self._run.log("logs", [asdict(one) | {"output": str(self._schedule.output)} for one in outcomes])
        self._schedule.logbook.note(outcomes)
        self.outcomes += outcomes

    def process(self, chores: Sequence[Chore]) -> None:
        from .batch import Batch
        from .tracking import Tracking
        from .workshop import Workshop

        schedule, execution = self._schedule, self._execution
        shop = Workshop(schedule, self._run, self._agenda.enhanced, execution, self._threads, self._progress)
        with shop.opened(chores):
            for some in _batches(chores):
                outcomes = (batch := Batch(shop, some)).run()
                self._run.log("rejects", [{"source": str(schedule.source), **one._asdict()} for one in batch.rejects])
                self._run.log_samples(execution.samples)
                execution.samples = []
                self._note(outcomes)
                for case in batch.cases:
                    if not case.ending and any(stage.startswith("slam") for stage in case.chore.why):
                        self.tracking.append(Tracking(schedule, case))

    def track(self) -> None:
        from .tracking import track

        for outcomes in track(self._schedule, self._run, self.tracking, self._progress):
            self._execution.sums.update({"seconds.slam": sum(outcome.seconds for outcome in outcomes)})
            self._note(outcomes)

    def _check_topics(self) -> None:
        """One log may well lack a camera. If all do, the fault is in the schedule's file."""
        schedule, stage = self._schedule, next(iter(self._schedule.versions))
        own = [one for log in self._agenda.logs for one in standing(schedule, log) if one.stage == stage]
        if own and len(own) == len(self._agenda.logs) and all(one.status == "skipped" for one in own):
            raise InputError(f"{schedule.source}: no log can be used; {own[0].log}, for one: {own[0].reason}")

    def _datasets(self) -> Iterator[dict[str, Any]]:
        schedule, stages = self._schedule, {outcome.stage for outcome in self.outcomes}
        if "index" in stages and (version := find_latest(schedule.folder("index"))):
            yield index_made(schedule.folder("index"), version)
        if "enhance" in stages:
            name = schedule.versions["enhance"]
            made = [schedule.logbook.latest[log, name] for log in sorted(schedule.logbook.made(name))]
            yield {
                "uri": str(schedule.folder("enhance")),
                "version": digest([(one.log, one.identity) for one in made])[:16],
                "role": "output",
                "kind": "logs",
                "bytes": sum(one.bytes_written for one in made),
                "frames": sum(one.frames - one.rejected for one in made),
            }

    def end(self, metrics: dict[str, float]) -> tuple[str, Frames, dict[str, int], dict[str, str], dict[str, float]]:
        schedule, run = self._schedule, self._run
        self._check_topics()
        if not self._trial and is_complete(schedule, self._agenda):
            self._point(**dict(schedule.pointer.moved_to(schedule.recipe)))
        elif not self._trial:
            schedule.notes.append("some logs failed with the new settings, so the earlier results stay current")
        frames, logs, aside = census(schedule, self._agenda, self.outcomes)
        flaws = {one.log: one.reason for one in self.outcomes if one.status in ("partial", "set aside")}
        metrics = run_metrics(self._execution, frames.written, run.seconds) | metrics
        schedule.notes += sensor_notes(metrics)
        if outdated := sum(any(map(schedule.is_outdated, standing(schedule, log))) for log in self._agenda.logs):
            schedule.notes.append(f"{outdated} logs are from an earlier release's algorithm; --upgrade redoes them")
        run.log("datasets", list(self._datasets()))
        run.log_metrics(metrics | {f"logs.{state}": number for state, number in logs.items()})
        run.finish(
            status := "partial" if flaws else "done",
            source_version=digest(sorted(log.identity for log in self._agenda.logs))[:16],
            output_version=schedule.versions.get("enhance") or schedule.versions.get("index"),
            executor=self._execution.executor,
            workers=json.dumps(self._execution.workers),
            error="; ".join(f"{log}: {reason}" for log, reason in list(flaws.items())[:20]) or None,
            **vars(frames),
        )
        return status, frames, logs, aside, metrics
