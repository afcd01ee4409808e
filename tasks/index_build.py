"""Carrying out an index's plan: describe, publish, and look again until nothing is left."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from ..ops.describe import fit as ages
from ..ops.errors import TapetumError
from ..ops.index.contents import Contents
from ..ops.index.creation import description
from ..ops.index.revision import SEGMENT_ROWS, Reviser
from ..ops.index.versions import Version
from .dispatch import Execution
from .index_plan import IndexPlan
from .job import Progress, Settings
from .worker import Workload

_ROUNDS = 50


def _room(version: Version) -> int | None:
    """How many more frames to keep in this version's form before its fit can move on."""
    goal = {"tokens": ages.YOUNG, "full": ages.GROWN}.get(version.form)
    return goal and max(goal // 8, goal - version.rows)


def build(
    plan: IndexPlan, reviser: Reviser, backbone: Callable[[], bytes], settings: Settings, progress: Progress
) -> tuple[Version, Contents, Execution]:
    """A large first build goes in rounds: its fits are made on even samples, which stay in the index."""
    index, execution, rounds = reviser.index, None, Counter()
    for _ in range(_ROUNDS):
        version = reviser.revise()  # first, what a killed builder left
        contents = Contents(index, version, plan.inputs, reviser.threads)
        room = _room(version)  # doubled each time that thinning or rejects leave it unfilled
        stints, frames = plan.stints(contents, settings, room and room << rounds[version.form])
        rounds[version.form] += 1
        if execution is None:
            left = sum(len(names) for one in plan.inputs for names in one.missing(contents).values())
            execution = Execution.sized_for(left, settings)
        if not stints:
            return version, contents, execution
        shards = (stint.shards(index, reviser.run_id, version.form, thin=version.thin) for stint in stints)
        results = execution.run(
            Workload(description=description(index, version, backbone())),
            ((None, shard) for some in shards for shard in some),
            count=sum(len(stint.cuts) for stint in stints),
            frames=frames,
            folders=[index],
            progress=progress,
        )
        with ThreadPoolExecutor(1, "publish") as publisher, closing(results):
            publishing: Future[Any] | None = None
            waiting = 0
            for _, result in results:
                waiting += result.frames
                if waiting >= SEGMENT_ROWS and (publishing is None or (publishing.done() and publishing.result())):
                    publishing, waiting = publisher.submit(reviser.revise), 0
            if publishing:
                publishing.result()
    raise TapetumError(f"{index}: its inputs keep being removed or replaced by another run; run again when that ends")
