"""What `slam run` and `slam gate` share: open the sequences, make their variants, and run trials on them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..catalog.store import Store
from ..ops.enhance.models import find_model
from ..ops.keys import digest
from ..ops.options import DEFAULT_MODEL, RunOptions, SlamGateOptions
from ..ops.slam.gate_report import check_replaceable
from ..ops.slam.score import check_clocks
from ..ops.slam.sequence import Sequence, open_sequence
from ..ops.slam.suite import Suite
from ..ops.storage import locate
from ..tasks.reuse import find_enhanced
from ..tasks.steps import Progress, Steps
from ..tasks.trial_log import file_name
from ..tasks.trials import Case, Trials, Variant
from .enhancing import enhance
from .pipeline_flow import Context, running


class SuiteRun(Trials):
    """One recorded run of a suite's trials."""

    def __init__(self, suite: Suite, options: SlamGateOptions, context: Context) -> None:
        super().__init__(suite, context.run, context.store, context.pipeline)
        self.suite, self._options, self._threads = suite, options, context.threads
        self.report = locate(options.report or self.store.location / "slam" / self.run.id)
        self._models = {v: find_model(DEFAULT_MODEL if v == "enhanced" else v) for v in suite.variants if v != "raw"}
        self.sequences = self._pipeline.steps.run("survey", self._open, retry=True)
        check_replaceable(self.report, (f"{file_name(name)}.png" for name in self.sequences))
        self.cases = [(name, variant) for name in self.sequences for variant in suite.variants]
        self._variants: dict[Case, Variant] = {}
        self._pipeline.executor.choose("trials", len(self.cases) * suite.repeats)

    def _open(self) -> dict[str, Sequence]:
        sequences = [open_sequence(spec, self._threads) for spec in self.suite.sequence]
        for sequence in sequences:
            if sequence.truth:
                clocks = f"the ground truth of {sequence.location}", "its camera"
                check_clocks(sequence.truth.times, sequence.frames, clocks)
            if not os.environ.get("RAY_ADDRESS"):  # before any time is spent; a cluster's nodes have their own
                self.engine.build(sequence.rig.sensor)
        return {sequence.name: sequence for sequence in sequences}

    def _variant(self, name: str, variant: str) -> Variant:
        source, home = self.sequences[name].location, self.store.location
        if (model := self._models.get(variant)) is None:
            return Variant(variant, source)
        if (output := find_enhanced(self.store, source, model, self._threads)) is None:
            output = home / f"enhanced/{file_name(source.name)}-{digest(str(source), model.identity())[:12]}/data"
            options = {"model": model.name, "store": home, "executor": self._options.executor, "upgrade": True}
            enhance(source, output, progress=self._pipeline.progress, **options)
        return Variant(variant, output, model.sha256)

    def reach(self, repeats: Mapping[Case, int]) -> None:
        """Run fresh trials until each of these cases has had so many."""
        steps = self._pipeline.steps
        if not self._variants:
            self._pipeline.executor.connect()  # one cluster for enhancing and for the trials
            self._variants = steps.run("enhance", lambda: {case: self._variant(*case) for case in self.cases})
        each = (self.tasks(self.sequences[case[0]], self._variants[case], count) for case, count in repeats.items())
        steps.run("trials", lambda: self.send([task for tasks in each for task in tasks]))

    @property
    def builds(self) -> str:
        return "; ".join(sorted({row["build"] for rows in self.rows.values() for row in rows}))

    @property
    def notes(self) -> list[str]:
        return [note for sequence in self.sequences.values() for note in sequence.notes]

    def plot_all(self) -> list[str]:
        files = []
        for sequence in self.sequences.values():
            files.append(kept := self.plot(sequence, self.suite.variants))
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
        self.run.finish(
            status, executor=self._pipeline.executor.name, model=f"{self.engine.name}: {self.builds}", **source
        )
        return metrics


@contextmanager
def open_suite(
    command: str, suite: Suite, options: SlamGateOptions, steps: Steps, progress: Progress
) -> Iterator[SuiteRun]:
    # A command line may hold a token, so the catalog gets the build's fingerprint in its place.
    settings = suite.model_dump(exclude={"command"})
    with running(command, Store.at(options.store), options.part(RunOptions), settings, steps, progress) as context:
        yield SuiteRun(suite, options, context)
