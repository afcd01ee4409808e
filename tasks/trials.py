"""SLAM trials as a pipeline's tasks, with their results in the catalog."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

from ..catalog.store import Store
from ..catalog.tables import Row
from ..ops.options import EngineOptions
from ..ops.slam.common_span import Tracked
from ..ops.slam.engines import engine_for
from ..ops.slam.engines.engine import SlamEngine
from ..ops.slam.sequence import Sequence
from ..ops.slam.trial import Trial, TrialResult, TrialRunner, default_timeout
from ..ops.storage import Location
from ..ops.threads import usable_cores
from .executor import WorkerSpec
from .pipeline import Pipeline
from .placement import CORES_A_TRIAL, for_trials
from .pool import Job
from .run import Run
from .stage import Task, Work
from .trial_log import keep_plot, log_trial

Case = tuple[str, str]  # a sequence's name and a variant


class TrialWorker:
    """Runs one trial at a time."""

    def __init__(self, engine: SlamEngine, timeout: float | None, cores: int) -> None:
        self._runner = TrialRunner(engine, timeout, cores)
        self._busy = threading.Lock()

    def run(self, trial: Trial) -> TrialResult:
        with self._busy:
            return self._runner.run(trial)

    def progress(self) -> int:
        return 0

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self._runner.stopping.set()
        with self._busy:
            self._runner.close()


class Variant(NamedTuple):
    """A sequence's frames as trials are to see them: raw, or as a model enhanced them."""

    name: str
    source: Location
    weights_sha256: str | None = None


class Trials:
    """One run's trials, by case."""

    def __init__(self, options: EngineOptions, run: Run, store: Store, pipeline: Pipeline) -> None:
        self.engine, self._timeout = engine_for(options), options.timeout
        self.run, self.store, self._pipeline = run, store, pipeline
        self.rows: dict[Case, list[Row]] = defaultdict(list)
        self.tracks: dict[Case, list[Tracked]] = defaultdict(list)
        self.at_once = 1

    def tasks(
        self,
        sequence: Sequence,
        variant: Variant,
        count: int,
        work: Work | None = None,
        ended: Callable[[], None] = lambda: None,
    ) -> list[Task]:
        """Fresh trials, until the case has had `count`. `ended` is called after each."""
        case, usual = (sequence.name, variant.name), default_timeout(sequence.frames)

        def task(trial: Trial) -> Task:
            def done(result: TrialResult) -> None:
                provenance = {"engine": self.engine.name, "weights_sha256": variant.weights_sha256}
                self.rows[case].append(log_trial(self.run, self.store, trial, result, provenance))
                self.tracks[case].append((result.score.coverage, result.track))
                ended()

            grace = usual + (self._timeout or usual)  # staging the sequence may take as long as the engine may
            return Task(work, partial(Job, str(trial.source), methodcaller("run", trial), grace), done)

        return [task(Trial(sequence, variant.name, variant.source, n + 1)) for n in range(len(self.rows[case]), count)]

    def send(self, tasks: list[Task]) -> None:
        workers, most, before = self._pipeline.options.workers, len(tasks), self._count()
        spec = WorkerSpec(
            "trials",
            lambda _: partial(TrialWorker, self.engine, self._timeout),
            lambda nodes, _: for_trials(nodes, workers, most),
            [CORES_A_TRIAL] * min(most, workers or max(1, usable_cores() // CORES_A_TRIAL)),
        )
        dispatcher = self._pipeline.executor.dispatcher(spec)
        self.at_once = self._pipeline.executor.count
        self._pipeline.send(dispatcher, tasks, lambda: self._pipeline.show("trials", self._count() - before, most))

    def _count(self) -> int:
        return sum(map(len, self.rows.values()))

    def plot(self, sequence: Sequence, variants: Iterable[str]) -> Location:
        return keep_plot(self.run, self.store, sequence, {name: self.tracks[sequence.name, name] for name in variants})
