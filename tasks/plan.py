"""The plan: what exists, less what is committed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..catalog.ledger import Ledger
from ..catalog.manifests import Record
from ..ops.errors import InputError
from ..ops.keys import digest
from ..ops.metrics.samples import Watch, choose_watched
from ..ops.sinks import sink_for
from ..ops.sinks.sink import PARTS, Layout, Order, Output, Sink, Tally, Writer
from ..ops.sources import Source
from ..ops.sources.recording import Recording, Survey
from ..ops.sources.selection import Selection
from ..ops.threads import Threads
from ..ops.treatment import Treatment
from .commit import Target
from .destination import Destination
from .job import Progress, Settings
from .shard import Delivery, Shard, Sharding


@dataclass
class Work:
    """What is left to do on one recording."""

    sink: Sink
    survey: Survey
    sharding: Sharding
    writer: Writer
    cuts: list[tuple[Sequence[int], list[Output]]]  # each shard's blocks and outputs
    finals: list[Output]  # made once the shards are done
    watched: dict[str, Watch]

    def shard(self, blocks: Sequence[int], made: list[Output], target: Target) -> Shard:
        return replace(self.sharding.shard(blocks, [Delivery(self.writer, made, target)]), watched=self.watched)

    def shards(self, target: Target) -> Iterator[Shard]:
        return (self.shard(*cut, target) for cut in self.cuts)


@dataclass
class Plan:
    source: Source
    target: Target
    outputs: list[str] = field(default_factory=list)  # the names that the finished data set holds
    records: dict[str, Record] = field(default_factory=dict)  # of what is done, parts included
    work: list[Work] = field(default_factory=list)
    reused: int = 0  # frames
    pending: int = 0
    damage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, records: Iterable[Record]) -> None:
        self.records.update({record.name: record for record in records})

    def outdated(self) -> list[Record]:
        """The finished outputs whose frames an earlier algorithm made."""
        records = (self.records[name] for name in self.outputs)
        return [record for record in records if record.frames and record.algorithm < self.target.algorithm]

    def tally(self) -> Tally:
        """Of the finished outputs."""
        tally = Tally(damage=list(self.damage))
        for name in self.outputs:
            tally.add(self.records[name].tally())
        tally.damage = list(dict.fromkeys(tally.damage))
        return tally


class Planner:
    def __init__(self, treatment: Treatment, settings: Settings, destination: Destination, ledger: Ledger) -> None:
        self._treatment, self._settings, self._destination, self._ledger = (treatment, settings, destination, ledger)

    def _sink(self, recording: Recording, plan: Plan) -> Sink:
        settings, several = self._settings, len(plan.source.recordings) > 1
        recipe = digest(sorted(self._treatment.identity().items()), sorted(set(settings.topics)), settings.layout)
        order = Order(
            plan.target.destination, recipe, self._treatment.lossless, settings.topics, settings.poses, several
        )
        return sink_for(recording, order, settings.layout)

    def plan_surveyed(self, recording: Recording, survey: Survey, chosen: set[str], target: Target) -> Plan:
        plan = Plan(Source(recording.root / recording.name, recording.root, [recording]), target)
        self._add(plan, recording, self._sink(recording, plan), survey, chosen)
        return plan

    def plan(self, source: Source, target: Target, threads: Threads, progress: Progress) -> Plan:
        plan, settings = Plan(source, target), self._settings
        selection, converting = Selection(source, settings.topics), settings.layout != "same"
        for number, recording in enumerate(source.recordings):
            progress("surveying", number, len(source.recordings))
            sink = self._sink(recording, plan)
            foreseen = self._destination.place(known) if (known := sink.foreseen()) else []
            if foreseen and all(self._done(plan, output) for output in foreseen):
                plan.outputs += [output.name for output in foreseen]
                selection.checked = all(self._reuse(plan, output) for output in foreseen)
            elif survey := selection.survey(recording, threads, poses=converting):
                self._add(plan, recording, sink, survey, selection.choose(survey))
        selection.check(depth_allowed=converting)
        plan.damage += selection.unreadable
        if clash := next((name for name, count in Counter(plan.outputs).items() if count > 1), None):
            raise InputError(f"{target.destination / clash}: two inputs would both be written here; rename one")
        return plan

    def _done(self, plan: Plan, output: Output) -> Record | None:
        current = self._settings.upgrade or output.name.startswith(PARTS)  # no file is put together from two
        return self._ledger.done(output, plan.source.root, self._treatment.algorithm if current else 1)

    def _reuse(self, plan: Plan, output: Output) -> bool:
        if record := self._done(plan, output):
            plan.records[output.name] = record
            plan.reused += record.frames
        return record is not None

    def _add(self, plan: Plan, recording: Recording, sink: Sink, survey: Survey, chosen: set[str]) -> None:
        sharding = Sharding(
            survey,
            chosen,
            temporal=self._treatment.temporal,
            remote=recording.root.remote,
            frames=self._settings.shard_frames,
            depth=self._treatment.wants_depth,
        )
        outputs, writer = sink.prepare(Layout(survey, chosen, sharding.cut, sharding.context, self._destination.file))
        outputs = self._destination.place(outputs)
        plan.outputs += [output.name for output in outputs]
        plan.damage += survey.damage
        plan.notes += survey.notes

        missing = [output for output in outputs if not self._reuse(plan, output)]
        finals = [output for output in missing if not output.blocks]
        parts = [part for output in finals for part in output.parts if not self._reuse(plan, part)]
        by_block = defaultdict(list)
        for output in missing:
            for index in output.blocks:
                by_block[index].append(output)
        cuts = [(part.blocks, [part]) for part in parts]
        cuts += [(cut, [made for index in cut for made in by_block[index]]) for cut in sharding.cut(sorted(by_block))]
        plan.pending += sum(sharding.counts[index] for blocks, _ in cuts for index in blocks)
        if missing:
            watched = choose_watched(str(recording.root / recording.name), survey, chosen)
            plan.work.append(Work(sink, survey, sharding, writer, cuts, finals, watched))
