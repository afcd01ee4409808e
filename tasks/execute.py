"""Carrying out a plan: shards through a pool of workers, then each recording's finalising."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from ..ops.sinks.sink import PARTS
from ..ops.threads import Threads
from ..ops.treatment import Treatment
from .commit import Commit
from .dispatch import Execution
from .job import Progress, Settings
from .plan import Plan, Work
from .worker import Workload


def _finalise(plan: Plan, work: Work, threads: Threads) -> None:
    for output in work.finals:
        commit = Commit(plan.target, threads)
        work.sink.finalise(output, work.survey, lambda name: plan.records[name].tally(), commit)
        plan.records.update({record.name: record for record in commit.close()})
        for folder in {(plan.target.destination / part.name).parent for part in output.parts}:
            list(threads.wait(lambda file, folder=folder: (folder / file.name).delete(), list(folder.walk())))
            folder.sweep()
            folder.delete()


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
            plan.records.update({record.name: record for record in result.records})
            left[number] -= 1
            if not left[number]:
                finalising.append(finaliser.submit(_finalise, plan, plan.work[number], threads))
        for future in finalising:
            future.result()
    _tidy(plan, threads)
    return execution


def _tidy(plan: Plan, threads: Threads) -> None:
    """Clear away what killed processes left."""
    destination, manifests = plan.target.destination, plan.target.manifests
    if not destination.remote:
        for folder in {name.rpartition("/")[0] for name in plan.outputs}:
            (destination / folder).sweep()
        (destination / PARTS).delete()
    manifests.folder.sweep()
    manifests.compact(threads)
