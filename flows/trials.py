"""What `slam run` and `slam gate` share: open the sequences, make their variants, run and log trials."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TypedDict

from ..catalog.store import Store
from ..catalog.tables import Row
from ..ops.enhance.models import DEFAULT_MODEL, find_model
from ..ops.keys import digest
from ..ops.slam.common_span import Run as Tracked
from ..ops.slam.engines import engine_for
from ..ops.slam.score import check_clocks
from ..ops.slam.sequence import Sequence, open_sequence
from ..ops.slam.suite import Suite
from ..ops.slam.trial import Trial
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.job import Executor, Progress, Settings
from ..tasks.pool import Crew
from ..tasks.ray_session import ray_session
from ..tasks.reuse import find_enhanced
from ..tasks.run import Run, recorded_run
from ..tasks.trial_log import file_name, keep_plot, log_trial
from ..tasks.trial_pool import trial_crew, trial_job
from .enhancing import enhance
from .orchestration import Steps

Case = tuple[str, str]  # a sequence's name and a variant
_MANY_TRIALS = 50  # enough to repay starting Ray


class Running(TypedDict, total=False):
    """How trials are run, and where their report goes."""

    executor: Executor
    workers: int | None
    prefect: bool
    report: PathLike | None


@dataclass
class _Variant:
    source: Location
    weights_sha256: str | None


class Trials:
    """One recorded run of trials."""

    def __init__(
        self, suite: Suite, run: Run, store: Store, steps: Steps, running: Running, progress: Progress, stack: ExitStack
    ) -> None:
        self.suite, self.run, self.store = suite, run, store
        self._steps, self._progress, self._stack = steps, progress, stack
        self._settings = Settings(executor=running.get("executor", "auto"), workers=running.get("workers"))
        self.report = locate(running.get("report") or store.location / "slam" / run.id)
        self.engine = engine_for(suite)
        self._models = {v: find_model(DEFAULT_MODEL if v == "enhanced" else v) for v in suite.variants if v != "raw"}
        self.sequences: dict[str, Sequence] = steps.run("survey", self._open, retry=True)
        self.cases = [(name, variant) for name in self.sequences for variant in suite.variants]
        self.rows: dict[Case, list[Row]] = defaultdict(list)
        self.tracks: dict[Case, list[Tracked]] = defaultdict(list)
        self._variants: dict[Case, _Variant] = {}
        self._crew: Crew | None = None
        many = len(self.cases) * suite.repeats >= (2 if os.environ.get("RAY_ADDRESS") else _MANY_TRIALS)
        self.executor = self._settings.executor if self._settings.executor != "auto" else "ray" if many else "local"

    def _open(self) -> dict[str, Sequence]:
        with Threads(usable_cores()) as threads:
            sequences = [open_sequence(spec, threads) for spec in self.suite.sequence]
        for sequence in sequences:
            if sequence.truth:
                check_clocks(
                    sequence.truth.times, sequence.frames, (f"the ground truth of {sequence.location}", "its camera")
                )
            if not os.environ.get("RAY_ADDRESS"):  # before any time is spent; a cluster's nodes have their own
                self.engine.build(sequence.rig.sensor)
        return {sequence.name: sequence for sequence in sequences}

    def _variant(self, name: str, variant: str) -> _Variant:
        source = self.sequences[name].location
        if (model := self._models.get(variant)) is None:
            return _Variant(source, None)
        with Threads(usable_cores()) as threads:
            output = find_enhanced(self.store, source, model, threads)
        if output is None:
            folder = f"{file_name(source.name)}-{digest(str(source), model.identity())[:12]}"
            output = self.store.location / "enhanced" / folder / "data"
            store, executor = self.store.location, self._settings.executor
            enhance(
                source, output, model=model.name, store=store, progress=self._progress, executor=executor, upgrade=True
            )
        return _Variant(output, model.sha256)

    def _start(self) -> Crew:
        if self.executor == "ray":
            self._stack.enter_context(ray_session())  # one cluster for enhancing and for the trials
        self._variants = self._steps.run("enhance", lambda: {case: self._variant(*case) for case in self.cases})
        settings, most = replace(self._settings, executor=self.executor), len(self.cases) * self.suite.repeats
        return self._stack.enter_context(trial_crew(self.engine, self.suite.timeout, settings, most))

    def reach(self, repeats: Mapping[Case, int]) -> None:
        """Run fresh trials until each of these cases has had so many."""
        crew = self._crew = self._crew or self._start()
        trials = [
            Trial(self.sequences[name], variant, self._variants[name, variant].source, repeat + 1)
            for (name, variant), count in repeats.items()
            for repeat in range(len(self.rows[name, variant]), count)
        ]

        def run_all() -> None:
            ended: list[Trial] = []
            jobs = ((trial, trial_job(trial, self.suite.timeout)) for trial in trials)
            for trial, outcome in crew.run(jobs, lambda: self._progress("trials", len(ended), len(trials))):
                case, result = (trial.sequence.name, trial.variant), outcome.result()
                provenance = {"engine": self.engine.name, "weights_sha256": self._variants[case].weights_sha256}
                self.rows[case].append(log_trial(self.run, self.store, trial, result, provenance))
                self.tracks[case].append((result.score.coverage, result.track))
                ended.append(trial)

        self._steps.run("trials", run_all)

    @property
    def builds(self) -> str:
        return "; ".join(sorted({row["build"] for rows in self.rows.values() for row in rows}))

    @property
    def notes(self) -> list[str]:
        return [note for sequence in self.sequences.values() for note in sequence.notes]

    def plot(self) -> list[str]:
        files = []
        for name, sequence in self.sequences.items():
            tracks = {variant: self.tracks[name, variant] for variant in self.suite.variants}
            files.append(kept := keep_plot(self.run, self.store, sequence, tracks))
            if kept.parent != self.report:
                files[-1] = self.report / kept.name
                files[-1].write(kept.read())
        return list(map(str, files))

    def finish(self, status: str) -> dict[str, float]:
        engine = sum(row["seconds"] for rows in self.rows.values() for row in rows)
        metrics = {"seconds.engine": engine, "seconds.total": self.run.seconds}
        self.run.log_metrics(metrics)
        [first, *others] = self.sequences.values()
        source = {} if others else {"source": str(first.location), "source_version": first.version}
        self.run.finish(status, executor=self.executor, model=f"{self.engine.name}: {self.builds}", **source)
        return metrics


@contextmanager
def open_trials(
    command: str, suite: Suite, store: Store, steps: Steps, running: Running, progress: Progress
) -> Iterator[Trials]:
    # A command line may hold a token, so the catalog gets the build's fingerprint in its place.
    settings = suite.model_dump(exclude={"command"})
    with recorded_run(store, command, settings, flow_run_id=steps.flow_run_id) as run, ExitStack() as stack:
        yield Trials(suite, run, store, steps, running, progress, stack)
