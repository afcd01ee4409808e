"""SLAM on a schedule's logs, raw and enhanced."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...catalog.logbook import MADE, Outcome
from ...catalog.tables import Row
from ...ops.schedule.logs import ACTIVE
from ...ops.slam.common_span import Run as Tracked
from ...ops.slam.engines import engine_for
from ...ops.slam.engines.engine import SetupError
from ...ops.slam.sequence import Sequence as SlamSequence
from ...ops.slam.summary import summarise
from ...ops.slam.trial import Trial
from ..job import Progress
from ..run import Run
from ..trial_log import keep_plot, log_trial
from ..trial_pool import trial_crew, trial_job
from .case import Case
from .setting import Schedule


class Tracking:
    """One log's trials."""

    def __init__(self, schedule: Schedule, case: Case) -> None:
        assert case.surveyed is not None
        self._schedule, self.case = schedule, Case(case.chore)
        self.sequence: SlamSequence | None = case.surveyed.sequence
        self.variants = [stage.removeprefix("slam ") for stage in case.chore.why if stage.startswith("slam ")]
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self.tracks: dict[str, list[Tracked]] = defaultdict(list)
        enhanced = schedule.logbook.latest.get((case.chore.log.name, schedule.versions.get("enhance", "")))
        self._algorithm = enhanced.algorithm if enhanced else None
        if "enhanced" in self.variants and enhanced and enhanced.status not in MADE:
            self.case.ending = enhanced.status, enhanced.reason or ""
        elif case.surveyed.unsuited:
            self.case.ending = "skipped", case.surveyed.unsuited

    def trials(self, repeats: int) -> list[Trial]:
        if self.case.ending or self.sequence is None:
            return []
        log, trials = self.case.chore.log, []
        for variant in self.variants:
            raw = variant == "raw"
            source = log.location if raw else self._schedule.folder("enhance") / log.recording.name.removesuffix(ACTIVE)
            trials += [Trial(self.sequence, variant, source, repeat + 1) for repeat in range(repeats)]
        return trials

    def outcomes(self, share: float) -> list[Outcome]:
        """`share` is the part of the machine that a trial takes."""
        if self.case.ending:
            return self.case.ended(self._schedule, [f"slam {variant}" for variant in self.variants])
        outcomes, frames = [], len(self.sequence.frames) if self.sequence else 0
        for variant, rows in self.rows.items():
            summary, seconds = summarise(rows), share * sum(row["seconds"] for row in rows)
            figures = {"coverage": summary.coverage, "ate_rmse_m": summary.ate_rmse_m, "seconds": seconds}
            figures["algorithm"] = self._algorithm if variant == "enhanced" else None
            counts = {"frames": frames, "written": frames, "bytes_read": self.case.chore.log.size}
            outcomes.append(self.case.chore.outcome(self._schedule, f"slam {variant}", "done", **figures, **counts))
        return outcomes


def track(schedule: Schedule, run: Run, logs: Sequence[Tracking], progress: Progress) -> Iterator[list[Outcome]]:
    """Yields each log's outcomes as its last trial ends."""
    table = schedule.config.slam
    assert table is not None
    trials = {log: log.trials(table.repeats) for log in logs}
    yield [outcome for log in logs if not trials[log] for outcome in log.outcomes(0)]
    if not (total := sum(map(len, trials.values()))):
        return
    engine, ended = engine_for(table), []
    with trial_crew(engine, table.timeout, schedule.settings, total) as crew:
        jobs = (
            ((log, one), trial_job(one, table.timeout)) for log in logs for one in trials[log] if not log.case.ending
        )
        for (log, trial), outcome in crew.run(jobs, lambda: progress("trials", len(ended), total)):
            ended.append(trial)
            if isinstance(error := outcome.exception(), SetupError):
                raise error
            if log.case.ending:
                continue
            if error:
                log.case.fail(error, schedule)
                crew.drop(lambda tag, log=log: tag[0] is log)
                yield log.outcomes(0)
                continue
            result, model = outcome.result(), schedule.recipe.enhance if trial.variant == "enhanced" else None
            provenance = {"engine": engine.name, "weights_sha256": model and model.model.sha256}
            log.rows[trial.variant].append(log_trial(run, schedule.store, trial, result, provenance))
            log.tracks[trial.variant].append((result.score.coverage, result.track))
            if sum(map(len, log.rows.values())) == len(trials[log]):
                keep_plot(run, schedule.store, trial.sequence, {v: log.tracks.pop(v) for v in log.variants})
                yield log.outcomes(1 / max(1, len(crew.pool.describe())))
