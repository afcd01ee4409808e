"""Carrying out an index's plan: describe, publish, and look again until nothing is left."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from ..ops.describe import fit as ages
from ..ops.errors import TapetumError
from ..ops.index.contents import Contents
from ..ops.index.creation import description
from ..ops.index.parts import PartOrder
from ..ops.index.revision import SEGMENT_ROWS, Reviser
from ..ops.index.versions import Version
from .dispatch import Execution
from .index_plan import IndexPlan, count, even_sample
from .job import Progress, Settings
from .worker import Workload

_ROUNDS = 50


def rounds(reviser: Reviser) -> Iterator[tuple[Version, int | None]]:
    """Each publishes what is pending, a killed builder's too. It gives the version, and the frames to add to it.

    That is how many more to keep in this version's form before its fit can move on; None for any number.
    """
    spent: Counter[str] = Counter()
    for _ in range(_ROUNDS):
        version = reviser.revise()
        goal = {"tokens": ages.YOUNG, "full": ages.GROWN}.get(version.form)
        # Doubled each time that thinning or rejects leave it unfilled.
        yield version, goal and max(goal // 8, goal - version.rows) << spent[version.form]
        spent[version.form] += 1
    raise TapetumError(
        f"{reviser.index}: its inputs keep being removed or replaced by another run; run again when that ends"
    )


def build(
    plan: IndexPlan, reviser: Reviser, backbone: Callable[[], bytes], settings: Settings, progress: Progress
) -> tuple[Version, Contents, Execution]:
    """A large first build goes in rounds: its fits are made on even samples, which stay in the index."""
    index, execution, inputs, rounds_left = reviser.index, None, plan.inputs, rounds(reviser)
    while True:
        version, room = next(rounds_left)
        contents = Contents(index, version, inputs, reviser.threads)
        missing = [one.missing(contents) for one in inputs]
        execution = execution or Execution.sized_for(count(missing), settings)
        if not (frames := count(wanted := even_sample(missing, room))):
            return version, contents, execution
        stints = [one.stint(blocks, settings) for one, blocks in zip(inputs, wanted, strict=True) if blocks]
        order = PartOrder(index, reviser.run_id, version.form)
        shards = (stint.shards(order, thin=version.thin) for stint in stints)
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
