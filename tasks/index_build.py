"""Carrying out an index's plan: describe, publish, and look again until nothing is left."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from ..ops.describe import fit as ages
from ..ops.errors import TapetumError
from ..ops.index.batches import Batch
from ..ops.index.contents import Contents
from ..ops.index.creation import description
from ..ops.index.parts import PartOrder
from ..ops.index.revision import SEGMENT_ROWS, Reviser
from ..ops.index.versions import Version, latest
from .dispatch import Execution
from .index_plan import IndexPlan, Input, count, even_sample
from .job import Progress, Settings
from .worker import Workload

_ROUNDS = 50


class Round(NamedTuple):
    version: Version
    contents: Contents
    room: int | None  # how many more frames to keep in this version's form before its fit can move on
    published: bool  # whether all of the contents are in the version


def rounds(reviser: Reviser, inputs: Sequence[Input]) -> Iterator[Round]:
    """Each publishes what the last one made.

    What a killed builder left waits for the first round's work, so that a young index is fitted as if undisturbed.
    """
    index, spent = reviser.index, Counter[str]()
    left = [batch.receipts_name for batch in Batch.pending(index)]
    for _ in range(_ROUNDS):
        version = latest(index).model_copy(update=reviser.settings) if left else reviser.revise()
        contents = Contents(index, version, inputs, reviser.threads, left)
        goal = {"tokens": ages.YOUNG, "full": ages.GROWN}.get(version.form)
        # Doubled each time that thinning or rejects leave it unfilled.
        yield Round(version, contents, goal and max(goal // 8, goal - version.rows) << spent[version.form], not left)
        spent[version.form] += not left
        left = []
    raise TapetumError(
        f"{reviser.index}: its inputs keep being removed or replaced by another run; run again when that ends"
    )


def build(
    plan: IndexPlan, reviser: Reviser, backbone: Callable[[], bytes], settings: Settings, progress: Progress
) -> tuple[Version, Contents, Execution]:
    """A large first build goes in rounds: its fits are made on even samples, which stay in the index."""
    index, execution, inputs = reviser.index, None, plan.inputs
    to_come = rounds(reviser, inputs)
    while True:
        version, contents, room, published = next(to_come)
        missing = [one.missing(contents) for one in inputs]
        execution = execution or Execution.sized_for(count(missing), settings)
        if not (frames := count(wanted := even_sample(missing, room))) and published:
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
