"""What every command that has a pipeline shares: its flow, its run in the catalog, its executor and its threads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..catalog.store import Store
from ..ops.errors import RecordingError
from ..ops.options import RunOptions
from ..ops.sources import Source
from ..ops.sources.selection import Selection
from ..ops.threads import Threads, usable_cores
from ..tasks.executor import Executor
from ..tasks.pipeline import Pipeline
from ..tasks.run import Run, recorded_run
from ..tasks.stage import Stage, Work
from ..tasks.steps import Progress, Steps


class Context(NamedTuple):
    """A run that is under way."""

    run: Run
    store: Store
    pipeline: Pipeline
    threads: Threads


@contextmanager
def running(
    command: str,
    store: Store,
    options: RunOptions,
    settings: Mapping[str, Any],
    steps: Steps,
    progress: Progress,
    topics: Sequence[str] = (),
    **columns: Any,
) -> Iterator[Context]:
    """The body finishes the run. `settings` and `columns` go into its row."""
    with (
        recorded_run(store, command, settings, flow_run_id=steps.flow_run_id, **columns) as run,
        Threads(usable_cores()) as threads,
        Executor(options) as executor,
    ):
        yield Context(run, store, Pipeline(options, executor, steps, progress, topics), threads)


def _check(source: Source, works: Sequence[Work], topics: Sequence[str], *, depth_allowed: bool) -> None:
    selection = Selection(source, topics)
    for work in works:
        if work.fault and (len(works) == 1 or not isinstance(work.fault, RecordingError)):
            raise work.fault
        if work.fault:
            selection.unreadable.append(str(work.fault))
        elif work.survey:
            selection.note(work.survey)
        else:
            selection.checked = True
    selection.check(depth_allowed=depth_allowed)


def run_sources(
    pipeline: Pipeline, stage: Stage, sources: Sequence[Source], *, depth_allowed: bool = False
) -> list[tuple[Source, list[Work]]]:
    """Take whole sources through a stage. Among several recordings, one that cannot be surveyed keeps its fault.

    Any other fault is raised: before anything is written if it shows by then, or else once the rest are done.
    """
    groups = [(source, [Work(recording, {stage.name}) for recording in source.recordings]) for source in sources]
    works = [work for _, own in groups for work in own]

    def check() -> None:
        for source, own in groups:
            _check(source, own, pipeline.topics, depth_allowed=depth_allowed)

    pipeline.run([stage], works, check)
    if fault := next((work.fault for work in works if work.fault and work.survey), None):
        raise fault
    return groups
