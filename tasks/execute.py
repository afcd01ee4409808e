"""Carrying out a plan: shards through a pool of workers, then each recording's finalising."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from ..catalog.manifests import Record
from ..ops.sinks.parts import parts_folder
from ..ops.sinks.sink import PARTS, Output, Sink
from ..ops.sources.recording import Survey
from ..ops.threads import Threads
from ..ops.treatment import Treatment
from .commit import Commit, Target
from .dispatch import Execution
from .job import Progress, Settings
from .plan import Plan, Work
from .worker import Workload


def assemble(
    sink: Sink, survey: Survey, finals: list[Output], target: Target, records: Mapping[str, Record], threads: Threads
) -> list[Record]:
    """Make the outputs that follow the shards."""
    made: list[Record] = []
    for output in finals:
        commit = Commit(target, threads)
        sink.finalise(output, survey, lambda name: records[name].tally(), commit)
        made += commit.close()
    return made


def clear_parts(outputs: Iterable[str], target: Target, threads: Threads) -> None:
    """Of outputs that have been made."""
    for name in outputs:
        folder = target.destination / parts_folder(name)
        list(threads.wait(lambda file, folder=folder: (folder / file.name).delete(), list(folder.walk())))
        folder.sweep()
        folder.delete()


def _finalise(plan: Plan, work: Work, threads: Threads) -> None:
    for output in work.finals:
        plan.note(assemble(work.sink, work.survey, [output], plan.target, plan.records, threads))
        clear_parts([output.name] if output.parts else [], plan.target, threads)


def execute(plan: Plan, treatment: Treatment, settings: Settings, threads: Threads, progress: Progress) -> Execution:
    """Do what is left, adding to the plan's records."""
    execution, left = Execution.sized_for(plan.pending, settings), [len(work.cuts) for work in plan.work]
    results = execution.run(
        Workload(treatment),
        ((number, shard) for number, work in enumerate(plan.work) for shard in work.shards(plan.target)),
        count=sum(left),
        frames=plan.pending,
        folders=[plan.target.destination, plan.target.manifests.folder],
        progress=progress,
    )
    with ThreadPoolExecutor(1, "finalise") as finaliser, closing(results):
        finalising = [finaliser.submit(_finalise, plan, work, threads) for work in plan.work if not work.cuts]
        for number, result in results:
            plan.note(result.records)
            left[number] -= 1
            if not left[number]:
                finalising.append(finaliser.submit(_finalise, plan, plan.work[number], threads))
        for future in finalising:
            future.result()
    tidy(plan.target, plan.outputs, threads)
    return execution


def tidy(target: Target, outputs: Sequence[str], threads: Threads) -> None:
    """Clear away what killed processes left."""
    destination, manifests = target.destination, target.manifests
    if left := {f"{PARTS}/{entry.name.partition('/')[0]}" for entry in (destination / PARTS).walk(hidden=True)}:
        clear_parts([name for name in outputs if parts_folder(name) in left], target, threads)
    if not destination.remote:
        for folder in {name.rpartition("/")[0] for name in outputs}:
            (destination / folder).sweep()
        (destination / PARTS).delete()
    manifests.folder.sweep()
    manifests.compact(threads)
