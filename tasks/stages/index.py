"""The stage behind `index build`: describe the frames that an index lacks, and publish them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...ops.describe import fit as ages
from ...ops.describe.backbone import find_backbone
from ...ops.describe.described import BYTES
from ...ops.describe.models import Description
from ...ops.errors import TapetumError
from ...ops.index.batches import Batch
from ...ops.index.contents import IndexContents, tally
from ...ops.index.creation import description, parse_memory
from ...ops.index.parts import PartOrder
from ...ops.index.revision import SEGMENT_ROWS, Reviser
from ...ops.index.versions import Version, find_latest, latest
from ...ops.options import IndexOptions
from ...ops.sources.recording import Recording, Survey
from ...ops.sources.traversals import FrameRef, spots
from ...ops.storage import Location
from ...ops.threads import Threads
from ..index_input import IndexInput, Missing, count, even_sample
from ..pipeline import Pipeline
from ..shard import Sharding, ShardResult
from ..stage import Probe, ShardPlan, Stage, StageResult, Work
from ..worker import Workload

_ROUNDS = 50


def index_bytes(frames: int, *, local_features: bool) -> int:
    """What so many frames take in a grown index: descriptors of 16 bits, codes of one, and local features."""
    return frames * (2 * ages.WIDEST + ages.WIDEST // 8 + BYTES * local_features)


def _placed(
    poses: str | None, recording: Recording, survey: Survey, chosen: set[str], _: Threads
) -> dict[str, FrameRef]:
    return spots(recording, survey, chosen, poses)


def _in_background(revise: Callable[[], Version]) -> Future[Version]:
    """On a thread of its own, because it waits for the run's threads."""
    thread = ThreadPoolExecutor(1, "publish")
    try:
        return thread.submit(revise)
    finally:
        thread.shutdown(wait=False)


class _Round(NamedTuple):
    """An index as a round of shards finds it."""

    version: Version
    contents: IndexContents
    room: int | None  # how many more frames to keep in this version's form before its fit can move on
    published: bool  # whether all of the contents are in the version


class Index(Stage):
    """Adds to the index in `folder`, which `create` makes if there is none by the time that there is work."""

    name = "index"
    needs_poses = True

    def __init__(
        self,
        folder: Location,
        options: IndexOptions,
        create: Callable[[], None],
        run_id: str,
        pipeline: Pipeline,
        threads: Threads,
    ) -> None:
        self._folder, self._options, self._create, self._pipeline = folder, options, create, pipeline
        self.folders = [folder]
        changes = {"thin": options.thin, "memory": None if options.memory is None else parse_memory(options.memory)}
        changes = {name: value for name, value in changes.items() if value is not None}
        device = "cpu" if pipeline.options.device == "cpu" else "auto"  # the driver need not have its workers' GPU
        self._reviser = Reviser(folder, run_id, threads, device, lambda stage: pipeline.show(stage, 0, 0), changes)
        self._backbone: bytes | None = None
        self._described: tuple[Version, Description] | None = None
        self._publishing: Future[Version] | None = None
        self._unpublished = 0

    def begin(self, works: Sequence[Work]) -> None:
        self._found = find_latest(self._folder)
        self._contents = IndexContents(
            self._folder, self._found, [work.recording for work in works], self._reviser.threads
        )
        self._inputs: dict[Work, IndexInput] = {}
        self._rounds, self._needed = self._each_round(), None

    def is_done(self, work: Work) -> bool:
        if known := IndexInput.finished(work.recording, self._contents, self._pipeline.topics, self._options.poses):
            self._inputs[work] = known
        return known is not None

    def inspection(self) -> Probe:
        return partial(_placed, self._options.poses)

    def plan(self, work: Work) -> int:
        if work not in self._inputs and (survey := work.survey):
            placed = work.found[self.name]
            self._inputs[work] = IndexInput(
                work.recording, work.chosen, survey.damage, survey, placed, self._options.poses
            )
        one = self._inputs[work]
        return len(one.spots) if one.stale(self._contents) else count([one.missing(self._contents)])

    def _each_round(self) -> Iterator[_Round]:
        """Each publishes what the last one made.

        What a killed builder left waits for the first round's work, so that a young index is fitted as if undisturbed.
        """
        index, reviser, spent = self._folder, self._reviser, Counter[str]()
        if self._found is None:
            self._load_backbone()  # a missing one leaves no index behind
            self._create()
        if stale := [
            file for work, one in self._inputs.items() if not work.fault for file in one.stale(self._contents)
        ]:
            reviser.revise(drop_files=stale)
        left = [batch.receipts_name for batch in Batch.pending(index)]
        for _ in range(_ROUNDS):
            if self._publishing:
                self._publishing.result()
            version = latest(index).model_copy(update=reviser.settings) if left else reviser.revise()
            contents = IndexContents(index, version, self._inputs.values(), reviser.threads, left)
            goal = {"tokens": ages.YOUNG, "full": ages.GROWN}.get(version.form)
            # Doubled each time that thinning or rejects leave it unfilled.
            yield _Round(
                version, contents, goal and max(goal // 8, goal - version.rows) << spent[version.form], not left
            )
            spent[version.form] += not left
            left = []
        raise TapetumError(
            f"{index}: its inputs keep being removed or replaced by another run; run again when that ends"
        )

    def _load_backbone(self) -> bytes:
        self._backbone = self._backbone or find_backbone(self._options.backbone)
        return self._backbone

    def workload(self, others: Workload) -> Workload:
        if (version := self._needed) is None:
            return others
        # Tokens need no fit, so workers that make them carry on through the first ones.
        if not self._described or (version.form != "tokens" and version.fit != self._described[0].fit):
            self._described = version, description(self._folder, version, self._load_backbone())
        return replace(others, description=self._described[1])

    def shards(self, works: Sequence[Work], others: list[ShardPlan]) -> list[ShardPlan]:
        """A young index takes even samples first, since its fits are made on the frames that it has.

        The first, on which the VLAD centres are fitted, is of single blocks. Only those frames are decoded twice.
        """
        missing: list[Missing] = []
        room, published = None, False
        while not (published or count(missing)):
            self.version, self._contents, room, published = next(self._rounds)
            missing = [self._inputs[work].missing(self._contents) for work in works]
        if not count(missing):
            return others
        self._needed = self.version
        sampling = self.version.form == "tokens" or not others
        wanted = even_sample(missing, room) if sampling else missing
        plans = self._joined(dict(zip(works, wanted, strict=True)), others if count(wanted) == count(missing) else [])
        if not sampling and room and count(missing) > 1.25 * room:
            return [plan for plan in plans if self._shard_ended in plan.listeners][:: -(-count(missing) // room)]
        return plans

    def _joined(self, wanted: dict[Work, Missing], others: list[ShardPlan]) -> list[ShardPlan]:
        """The others' shards, made to index the wanted frames that they hold, and shards for the rest."""
        order, rest = (
            PartOrder(self._folder, self._reviser.run_id, self.version.form),
            {k: dict(v) for k, v in wanted.items()},
        )

        def indexing(plan: ShardPlan) -> ShardPlan:
            blocks = rest.get(plan.work, {})
            if not (own := {block: blocks.pop(block) for block in plan.blocks if block in blocks}):
                return plan
            one, thin = self._inputs[plan.work], self.version.thin
            return replace(
                plan,
                shard=lambda: one.indexed(plan.shard(), plan.blocks, own, order, thin=thin),
                listeners=[*plan.listeners, self._shard_ended],
            )

        plans, frames = [indexing(plan) for plan in others], self._pipeline.options.shard_frames
        for work, blocks in rest.items():
            if blocks and work.survey:
                remote = work.recording.root.remote
                sharding = Sharding(work.survey, work.chosen, temporal=False, remote=remote, frames=frames)
                plans += [
                    indexing(ShardPlan(work, cut, partial(sharding.shard, cut, [])))
                    for cut in sharding.cut(list(blocks))
                ]
        return plans

    def _shard_ended(self, result: ShardResult) -> None:
        """A large build publishes as it goes."""
        self._unpublished += result.frames
        if self._unpublished >= SEGMENT_ROWS and (self._publishing is None or self._publishing.done()):
            if self._publishing:
                self._publishing.result()
            self._publishing, self._unpublished = _in_background(self._reviser.revise), 0

    def finish(self, works: Sequence[Work], pipeline: Pipeline) -> None:
        counted: set[int] = set()  # sources may overlap
        self.rows = 0  # that these recordings have in the index
        for work in works:
            one = self._inputs[work]
            receipts = [receipt for receipt in one.receipts(self._contents) if id(receipt) not in counted]
            counted.update(map(id, receipts))
            found, rows = tally(receipts), sum(receipt["rows"] for receipt in receipts)
            found.damage += one.damage
            self.rows += rows
            size = index_bytes(rows, local_features=self.version.models.local_features)
            work.results[self.name] = StageResult(
                found, min(found.frames, round(work.sums["indexed"])), {"bytes_written": size}
            )
