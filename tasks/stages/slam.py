"""The stage behind a schedule's [slam]: trials on each recording, raw and enhanced."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ...ops.errors import RecordingError
from ...ops.keys import digest
from ...ops.options import ViewOptions
from ...ops.sinks.sink import Tally
from ...ops.slam.score import check_clocks
from ...ops.slam.sequence import Sequence as SlamSequence
from ...ops.slam.sequence import as_sequence
from ...ops.slam.suite import SequenceSpec
from ...ops.slam.summary import summarise
from ...ops.sources.recording import Recording, Survey
from ...ops.threads import Threads
from ..pipeline import Pipeline
from ..stage import Probe, Stage, StageResult, Work
from ..trials import Trials, Variant


def find_sequence(
    view: ViewOptions, recording: Recording, survey: Survey, chosen: set[str], threads: Threads
) -> SlamSequence | str:
    """The recording as a sequence, or why SLAM cannot run on it."""
    location, topic = recording.root / recording.name, view.topic or (min(chosen) if len(chosen) == 1 else None)
    spec = SequenceSpec(
        path=str(location), name=recording.name or ".", topic=topic, **view.model_dump(exclude={"topic"})
    )
    try:
        sequence = as_sequence(spec, survey, digest(sorted(recording.files))[:16], threads)
        if sequence.truth:
            check_clocks(sequence.truth.times, sequence.frames, (f"the ground truth of {location}", "its camera"))
    except RecordingError as error:
        return str(error)
    return sequence


class Slam(Stage):
    """Each variant is a stage of its own to a recording, named "slam raw" or "slam enhanced".

    `variants` finds a recording's frames for each. `ended` is told of recordings as their results come, since trials
    take long: first of all of them, with what earlier stages made.
    """

    name = "slam"
    has_shards = False
    needs_poses = True

    def __init__(
        self,
        trials: Trials,
        view: ViewOptions,
        repeats: int,
        variants: Mapping[str, Callable[[Work], Variant]],
        ended: Callable[[Sequence[Work]], None],
    ) -> None:
        self._trials, self._view, self._repeats, self._variants, self._ended = trials, view, repeats, variants, ended

    def _wanted(self, work: Work) -> list[str]:
        return [name for name in self._variants if f"slam {name}" in work.wanted]

    def wants(self, work: Work) -> bool:
        return bool(self._wanted(work))

    def inspection(self) -> Probe:
        return partial(find_sequence, self._view)

    def _trial_ended(self, work: Work, sequence: SlamSequence) -> None:
        rows = {name: self._trials.rows[sequence.name, name] for name in self._wanted(work)}
        if any(len(own) < self._repeats for own in rows.values()):
            return
        self._trials.plot(sequence, rows)
        for name, own in rows.items():
            summary, seconds = summarise(own), sum(row["seconds"] for row in own) / self._trials.at_once
            figures = {"coverage": summary.coverage, "ate_rmse_m": summary.ate_rmse_m, "seconds": seconds}
            work.results[f"slam {name}"] = StageResult(Tally(len(sequence.frames)), len(sequence.frames), figures)
            del self._trials.tracks[sequence.name, name]
        self._ended([work])

    def finish(self, works: Sequence[Work], pipeline: Pipeline) -> None:
        tasks = []
        for work in works:
            sequence = work.found[self.name]
            for name in self._wanted(work):
                if isinstance(sequence, str):
                    work.results[f"slam {name}"] = StageResult(Tally(), 0, skipped=sequence)
                else:
                    ended = partial(self._trial_ended, work, sequence)
                    tasks += self._trials.tasks(sequence, self._variants[name](work), self._repeats, work, ended)
        self._ended(works)
        if tasks:
            self._trials.send(tasks)
