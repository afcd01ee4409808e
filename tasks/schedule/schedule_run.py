"""One run of a schedule, from its agenda to its rows in the catalog."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

from ...catalog.logbook import GRAVEST_FIRST, MADE, Outcome
from ...catalog.manifests import Manifests
from ...ops.errors import AccessError, InputError, TapetumError
from ...ops.index.creation import DEFAULT_MEMORY, create_index
from ...ops.index.versions import find_latest
from ...ops.keys import digest
from ...ops.options import TransformOptions, ViewOptions
from ...ops.sensor.notes import sensor_notes
from ...ops.sinks.sink import Tally
from ...ops.sources.changes import ACTIVE
from ...ops.threads import Threads
from ..commit import Target
from ..destination import Destination
from ..pipeline import Pipeline
from ..result import Frames, finish_run, index_made
from ..run import Run
from ..stage import Stage, StageResult, Work
from ..stages.transform import Transform
from . import outcomes
from .agenda import Agenda, PendingLog, enhanced_witness, incompleteness, index_witness, standing
from .schedule import Schedule

_BATCH_LOGS, _BATCH_BYTES = 256, 256 << 30  # surveyed together, and held in the driver's memory meanwhile


def _batches(pending: Sequence[PendingLog]) -> Iterator[list[PendingLog]]:
    batch, size = [], 0
    for due in pending:
        batch.append(due)
        size += due.log.size
        if len(batch) == _BATCH_LOGS or size >= _BATCH_BYTES or due is pending[-1]:
            yield batch
            batch, size = [], 0


def _busy(work: Work) -> float:
    """Seconds that workers' threads spent on it."""
    return sum(value for name, value in work.sums.items() if name.startswith("seconds."))


def census(
    schedule: Schedule, agenda: Agenda, fresh: Sequence[Outcome]
) -> tuple[Frames, dict[str, int], dict[str, str]]:
    """The frames of the logs that have results, the number of logs in each state, and why some are set aside."""
    redone, owed = {(one.log, one.stage) for one in fresh}, {due.log.name: due.why for due in agenda.pending}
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


class ScheduleRun:
    """Takes a schedule's due logs through its stages, a batch at a time, and keeps its pointer and logbook."""

    def __init__(
        self, schedule: Schedule, agenda: Agenda, run: Run, pipeline: Pipeline, threads: Threads, *, trial: bool
    ) -> None:
        self._schedule, self._agenda, self._run, self._trial = schedule, agenda, run, trial
        self._pipeline, self._threads = pipeline, threads
        self._batch: dict[Work, PendingLog] = {}
        self._logged: set[tuple[str, str]] = set()  # its logs and stages that are in the logbook
        self._started, self._pace = 0.0, None
        self._refusal: TapetumError | None = None
        self.outcomes: list[Outcome] = []

    def _point(self, **changes: Any) -> None:
        schedule = self._schedule
        if (pointer := schedule.pointer.model_copy(update=changes)) != schedule.written_pointer:
            pointer.write(schedule.output, self._run.id)
        schedule.pointer = schedule.written_pointer = pointer

    def begin(self) -> None:
        """The weights are kept, and pinned, before anything is made with them."""
        schedule, recipe = self._schedule, self._schedule.recipe
        for weights in schedule.pinned_weights.fresh.values():
            schedule.store.keep_weights(weights)
        if not self._trial:
            self._point(pins=schedule.pinned_weights.pins, wanted=recipe)
        elif schedule.written_pointer is None:
            self._point()
        stage = recipe.enhance.model if recipe.enhance else recipe.index.descriptor if recipe.index else None
        settings = {"recipe": recipe.model_dump(), "versions": schedule.versions}
        self._run.amend(settings, model=stage and stage.name, weights_sha256=stage and stage.sha256)

    @cached_property
    def _transform(self) -> Transform:
        schedule, folder, treatment = self._schedule, self._schedule.folder("enhance"), self._schedule.enhancer
        assert treatment is not None
        manifests, destination = Manifests(schedule.store.manifests(folder)), Destination(folder, None, schedule.source)
        target = Target(self._run.id, schedule.source, folder, manifests, treatment.algorithm)
        ledger = destination.ledger(manifests, self._threads, overwrite=True, files=self._agenda.enhanced.values())
        shard_frames, topics = schedule.config.run.shard_frames, schedule.config.topics
        options = TransformOptions(topics=topics, shard_frames=shard_frames, upgrade=schedule.upgrade)
        return Transform("enhance", treatment, options, destination, target, ledger, self._threads)

    def _index(self) -> Stage:
        from ..stages.index import Index

        schedule, stage, table = self._schedule, self._schedule.recipe.index, self._schedule.config.index
        assert stage is not None and table is not None
        folder, pinned_weights = schedule.folder("index"), schedule.pinned_weights
        models = pinned_weights.descriptor(stage.descriptor), stage.model and pinned_weights.enhancer(stage.model)
        create = partial(create_index, folder, self._run.id, *models, local_features=stage.local_features)
        options = table.model_copy(update={"thin": bool(table.thin), "memory": table.memory or DEFAULT_MEMORY})
        return Index(folder, options, create, self._run.id, self._pipeline, self._threads)

    def _slam(self) -> Stage:
        from ..stages.slam import Slam
        from ..trials import Trials, Variant

        schedule, table = self._schedule, self._schedule.config.slam
        assert table is not None

        def enhanced(work: Work) -> Variant:
            weights = schedule.recipe.enhance and schedule.recipe.enhance.model.sha256
            return Variant("enhanced", schedule.folder("enhance") / work.recording.name.removesuffix(ACTIVE), weights)

        finders = {"raw": lambda work: Variant("raw", work.location), "enhanced": enhanced}
        variants = {name: finders[name] for name in schedule.config.variants}
        trials = Trials(table, self._run, schedule.store, self._pipeline)
        return Slam(trials, table.part(ViewOptions), table.repeats, variants, self._log)

    def _figures(self, work: Work, stage: str) -> dict[str, Any]:
        """What the logbook holds beside a stage's own result. Its seconds are its share of the batch's on the clock."""
        log, schedule = self._batch[work].log, self._schedule
        if stage.startswith("slam"):
            enhanced = schedule.logbook.latest.get((log.name, schedule.versions.get("enhance", "")))
            return {"algorithm": enhanced.algorithm} if enhanced and stage == "slam enhanced" else {}
        self._pace = self._pace or (time.monotonic() - self._started) / (sum(map(_busy, self._batch)) or 1)
        describing = work.sums["seconds.describe"] if "enhance" in self._batch[work].why else _busy(work)
        if stage == "index":
            return {"seconds": self._pace * describing, "witness": index_witness(schedule.folder("index"))}
        listed = (self._agenda.enhanced.get(file.name) for file in log.recording.files)
        sizes = {entry.name: entry.size for entry in listed if entry}
        sizes |= {record.name: record.size for record in self._transform.records(work) if record.sha256}
        return {"seconds": self._pace * (_busy(work) - describing), "witness": enhanced_witness(log, sizes)}

    def _log(self, works: Sequence[Work]) -> None:
        """Put into the logbook whatever these logs have come to since it was last told."""
        schedule, fresh, rejects = self._schedule, [], {}
        for work in works:
            for stage in (stage for stage in schedule.versions if stage in self._batch[work].why):
                if (self._batch[work].log.name, stage) in self._logged:
                    continue
                if result := work.results.get(stage):
                    outcome = outcomes.of_result(
                        schedule, self._batch[work], stage, result, **self._figures(work, stage)
                    )
                    rejects |= dict.fromkeys(result.tally.rejects)
                else:
                    outcome = work.fault and outcomes.of_fault(schedule, self._batch[work], stage, work)
                if outcome:
                    fresh.append(outcome)
                    self._logged.add((outcome.log, stage))
                    schedule.logbook.note([outcome])
            self._refusal = self._refusal or (work.fault if isinstance(work.fault, AccessError) else None)
        self._run.log("rejects", [{"source": str(schedule.source), **reject._asdict()} for reject in rejects])
        self._run.log("logs", [asdict(one) | {"output": str(schedule.output)} for one in fresh])
        self.outcomes += fresh

    def _work(self, log: PendingLog) -> Work:
        """A log that was taken out of the index stays out, even if it changes."""
        work, schedule = Work(log.log.recording, set(log.why)), self._schedule
        if "index" in log.why and any(work.location.relative_to(place) is not None for place in schedule.unindexed):
            work.wanted.remove("index")
            work.results["index"] = StageResult(Tally(), 0, skipped="it was taken out with `tapetum index remove`")
        return work

    def _screen(self) -> None:
        for work, log in self._batch.items():
            outcomes.screen(work, log)

    def process(self, logs: Sequence[PendingLog]) -> None:
        """If storage refused a log, that is raised once all the others are done."""
        due = {stage.partition(" ")[0] for log in logs for stage in log.why}
        makers = {"enhance": lambda: self._transform, "index": self._index, "slam": self._slam}
        stages = [make() for name, make in makers.items() if name in due]
        for some in _batches(logs):
            self._batch = {self._work(one): one for one in some}
            self._started, self._pace, self._logged = time.monotonic(), None, set()
            self._pipeline.run(stages, [work for work in self._batch if work.wanted], self._screen)
            self._log(list(self._batch))
            self._run.log_samples(self._pipeline.samples)
            self._pipeline.samples = []
        if self._refusal:
            raise self._refusal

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
        if not self._trial and (lack := incompleteness(schedule, self._agenda)):
            schedule.notes.append(f"{lack}, so the earlier results stay current")
        elif not self._trial:
            self._point(**dict(schedule.pointer.moved_to(schedule.recipe)))
        frames, logs, aside = census(schedule, self._agenda, self.outcomes)
        flaws = {one.log: one.reason for one in self.outcomes if one.status in ("partial", "set aside")}
        metrics |= {f"logs.{state}": number for state, number in logs.items()}
        if tracking := [one.seconds for one in self.outcomes if one.stage.startswith("slam")]:
            metrics["seconds.slam"] = sum(tracking)
        run.log("datasets", list(self._datasets()))
        metrics = finish_run(
            run,
            self._pipeline,
            status := "partial" if flaws else "done",
            frames,
            metrics,
            source_version=digest(sorted(log.identity for log in self._agenda.logs))[:16],
            output_version=schedule.versions.get("enhance") or schedule.versions.get("index"),
            error="; ".join(f"{log}: {reason}" for log, reason in list(flaws.items())[:20]) or None,
        )
        schedule.notes += sensor_notes(metrics)
        if outdated := sum(any(map(schedule.is_outdated, standing(schedule, log))) for log in self._agenda.logs):
            schedule.notes.append(f"{outdated} logs are from an earlier release's algorithm; --upgrade redoes them")
        return status, frames, logs, aside, metrics
