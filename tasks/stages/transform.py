"""The stage behind `enhance` and `darken`: each recording written again, with its frames treated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...catalog.ledger import Ledger
from ...catalog.manifests import Record
from ...ops.errors import InputError
from ...ops.keys import digest
from ...ops.metrics.samples import choose_watched
from ...ops.options import TransformOptions
from ...ops.sinks import sink_for
from ...ops.sinks.sink import PARTS, Layout, Order, Output, Sink, Tally
from ...ops.sources.changes import is_container
from ...ops.threads import Threads
from ...ops.treatment import Treatment
from ..assembly import assemble, clear_parts, tidy
from ..commit import Commit, Target
from ..destination import Destination
from ..pipeline import Pipeline, recording_job
from ..shard import Delivery, Shard, Sharding, ShardResult
from ..stage import ShardPlan, Stage, StageResult, Task, Work
from ..worker import Workload


@dataclass
class _Plan:
    """What there is of one recording's outputs, and what is left to do."""

    sink: Sink
    outputs: list[Output] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)  # of what is done, parts included
    reused: int = 0  # frames
    shards: dict[int, ShardPlan] = field(default_factory=dict)  # that have not ended
    finals: list[Output] = field(default_factory=list)  # made once the shards are done

    def note(self, records: Sequence[Record]) -> None:
        self.records |= {record.name: record for record in records}


class Transform(Stage):
    """Writes the outputs that the ledger lacks. `several` says whether the source has more than one recording."""

    def __init__(
        self,
        name: str,
        treatment: Treatment,
        options: TransformOptions,
        destination: Destination,
        target: Target,
        ledger: Ledger,
        threads: Threads,
        *,
        several: bool = False,
    ) -> None:
        self.name, self._treatment, self._options, self._several = name, treatment, options, several
        self._destination, self._target, self._ledger, self._threads = destination, target, ledger, threads
        self.needs_poses, self.folders = options.layout != "same", [target.destination, target.manifests.folder]
        self._plans: dict[Work, _Plan] = {}
        self._names: set[str] = set()

    def begin(self, works: Sequence[Work]) -> None:
        self._plans, self._names = {work: _Plan(self._sink(work)) for work in works}, set()

    def _sink(self, work: Work) -> Sink:
        options, slash = self._options, "/" if is_container(work.recording) else ""
        topics = sorted({slash + topic.strip("/") for topic in options.topics})  # however they were typed
        recipe = digest(sorted(self._treatment.identity().items()), topics, options.layout)
        lossless = self._treatment.lossless
        order = Order(self._target.destination, recipe, lossless, options.topics, options.poses, self._several)
        return sink_for(work.recording, order, options.layout)

    def _record(self, output: Output) -> Record | None:
        current = self._options.upgrade or output.name.startswith(PARTS)  # no file is made by two algorithms
        return self._ledger.done(output, self._target.source, self._treatment.algorithm if current else 1)

    def _reuse(self, plan: _Plan, output: Output) -> bool:
        if record := self._record(output):
            plan.records[output.name] = record
            plan.reused += record.frames
        return record is not None

    def is_done(self, work: Work) -> bool:
        plan = self._plans[work]
        foreseen = self._destination.place(known) if (known := plan.sink.foreseen()) else []
        if foreseen and all(map(self._record, foreseen)):
            plan.outputs = foreseen
        return bool(plan.outputs)

    def plan(self, work: Work) -> int:
        plan, survey = self._plans[work], work.survey
        if plan.outputs or survey is None:
            self._claim(plan, [output for output in plan.outputs if not self._reuse(plan, output)])
            return 0
        treatment, remote = self._treatment, work.recording.root.remote
        needs = {"temporal": treatment.temporal, "depth": treatment.wants_depth}
        sharding = Sharding(survey, work.chosen, remote=remote, frames=self._options.shard_frames, **needs)
        layout = Layout(survey, work.chosen, sharding.cut, sharding.context, self._destination.file)
        outputs, writer = plan.sink.prepare(layout)
        plan.outputs = self._destination.place(outputs)
        missing = self._claim(plan, [output for output in plan.outputs if not self._reuse(plan, output)])
        plan.finals = [output for output in missing if not output.blocks]
        by_block = defaultdict(list)
        for output in missing:
            for index in output.blocks:
                by_block[index].append(output)
        cuts = [(part.blocks, [part]) for output in plan.finals for part in output.parts if not self._reuse(plan, part)]
        cuts += [(cut, [made for index in cut for made in by_block[index]]) for cut in sharding.cut(sorted(by_block))]
        watched = choose_watched(str(work.location), survey, work.chosen) if cuts else {}

        def shard(blocks: Sequence[int], made: list[Output]) -> Shard:
            return replace(sharding.shard(blocks, [Delivery(writer, made, self._target)]), watched=watched)

        for number, (blocks, made) in enumerate(cuts):
            listener = partial(self._shard_ended, work, number)
            plan.shards[number] = ShardPlan(work, blocks, partial(shard, blocks, made), [listener])
        return sum(sharding.counts[index] for blocks, _ in cuts for index in blocks)

    def _claim(self, plan: _Plan, missing: list[Output]) -> list[Output]:
        """Refuses to write where another input would, or over what is not this source's."""
        for output in plan.outputs:
            if output.name in self._names:
                raise InputError(
                    f"{self._target.destination / output.name}: two inputs would both be written here; rename one"
                )
            self._names.add(output.name)
        return missing if self._options.overwrite else self._destination.guard(missing, self._ledger)

    def is_whole(self, work: Work) -> bool:
        """Of a planned recording."""
        plan = self._plans[work]
        return all(output.name in plan.records for output in plan.outputs)

    def workload(self, others: Workload) -> Workload:
        return replace(others, treatment=self._treatment)

    def shards(self, works: Sequence[Work], others: list[ShardPlan]) -> list[ShardPlan]:
        return others + [shard for work in works for shard in self._plans[work].shards.values()]

    def _shard_ended(self, work: Work, number: int, result: ShardResult) -> list[Task]:
        plan = self._plans[work]
        plan.note(result.records)
        del plan.shards[number]
        return [] if plan.shards else self._assembly(work)

    def _assembly(self, work: Work) -> list[Task]:
        plan = self._plans[work]
        if not plan.finals or work.survey is None:
            return []
        finals, plan.finals = plan.finals, []

        def done(records: list[Record]) -> None:
            plan.note(records)
            clear_parts((output.name for output in finals if output.parts), self._target, self._threads)

        action = partial(assemble, work.recording, plan.sink, work.survey, finals, self._target, plan.records)
        return [Task(work, partial(recording_job, work, action), done)]

    def _drop_superseded(self, plan: _Plan) -> None:
        """A series that has become shorter leaves files of ours whose frames are now in the others, or gone."""
        if not (series := {output.series for output in plan.outputs if output.series}):
            return
        commit = Commit(self._target, self._threads)
        for name in self._ledger.files.keys() - self._names:
            if name.startswith(tuple(series)) and self._destination.is_ours(name, self._ledger):
                (self._target.destination / name).delete()
                commit.put(Output(name, "", plan.outputs[0].input), None, Tally())
        commit.close()

    def finish(self, works: Sequence[Work], pipeline: Pipeline) -> None:
        if waiting := [task for work in works for task in self._assembly(work)]:  # their shards were done before
            pipeline.send(pipeline.frame_workers(jobs=len(waiting)), waiting)
        made = {work: self._plans[work] for work in works if not work.fault}
        for work, plan in made.items():
            self._drop_superseded(plan)
            records, tally = self.records(work), Tally(damage=list(work.survey.damage if work.survey else ()))
            for record in records:
                tally.add(record.tally())
            tally.damage = list(dict.fromkeys(tally.damage))
            algorithm = min((one.algorithm for one in records if one.frames), default=self._treatment.algorithm)
            figures = {"bytes_written": sum(record.size for record in records), "algorithm": algorithm}
            work.results[self.name] = StageResult(tally, tally.frames - plan.reused, figures)
        tidy(self._target, [output.name for plan in made.values() for output in plan.outputs], self._threads)

    def records(self, work: Work) -> list[Record]:
        """Of a finished recording's outputs."""
        plan = self._plans[work]
        return [plan.records[output.name] for output in plan.outputs]
