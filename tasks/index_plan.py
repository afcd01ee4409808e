"""The plan of an index build: the sources' frames, less those that the index holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..ops.describe.fit import Form
from ..ops.describe.thinning import RUN
from ..ops.index.contents import Contents, Receipt, survey_note
from ..ops.index.parts import PartOrder
from ..ops.sources import Source
from ..ops.sources.recording import Recording, Survey
from ..ops.sources.selection import Selection, names
from ..ops.sources.traversals import Spot, spots
from ..ops.storage import Entry, Location
from ..ops.threads import Threads
from .job import Progress, Settings
from .shard import Shard, Sharding


@dataclass
class Input:
    """A recording. One that was finished before is not opened, and has no survey."""

    recording: Recording
    chosen: set[str]
    damage: list[str]
    survey: Survey | None = None
    spots: dict[str, Spot] = field(default_factory=dict)

    @property
    def root(self) -> Location:
        return self.recording.root

    @property
    def files(self) -> list[Entry]:
        """With those that a data set lists but lacks, whose frames are rejected."""
        listed = (block.file for block in self.survey.blocks) if self.survey else ()
        return list(dict.fromkeys([*self.recording.files, *listed]))

    def receipts(self, contents: Contents) -> list[Receipt]:
        return [receipt for receipt in contents.of(self) if receipt["stream"] in self.chosen]

    def missing(self, contents: Contents) -> dict[int, list[str]]:
        """The names of the frames still to do, by block."""
        if self.survey is None:
            return {}
        done = {(r["file"], r["stream"], start) for r in self.receipts(contents) for start in r["blocks"]}
        missing = defaultdict(list)
        for index, block in enumerate(self.survey.blocks):
            for frame in block.frames:
                if (spot := self.spots.get(frame.name)) and (spot.file, spot.stream, block.start) not in done:
                    missing[index].append(frame.name)
        return missing

    @cached_property
    def _runs(self) -> dict[tuple[str, int], list[tuple[int, Spot]]]:
        """The frames of each run of thinning, with their blocks."""
        runs = defaultdict(list)
        for index, block in enumerate(self.survey.blocks if self.survey else ()):
            for spot in filter(None, (self.spots.get(frame.name) for frame in block.frames)):
                runs[spot.traversal, spot.number // RUN].append((index, spot))
        return runs

    def thinning(self, own: Sequence[Spot]) -> tuple[dict[str, tuple[int, int]], set[int]]:
        """The runs of these frames as far as they reach, and the blocks that hold them."""
        reach: dict[tuple[str, int], int] = defaultdict(int)
        for spot in own:
            reach[spot.traversal, spot.number // RUN] = max(spot.number, reach[spot.traversal, spot.number // RUN])
        runs, blocks = {}, set()
        for run, (key, last) in enumerate(reach.items()):
            for index, spot in self._runs[key]:
                if spot.number <= last:
                    runs[spot.name] = (run, spot.number)
                    blocks.add(index)
        return runs, blocks


@dataclass
class Stint:
    """Some blocks of one recording, cut into shards."""

    input: Input
    wanted: dict[int, list[str]]
    sharding: Sharding
    cuts: list[Sequence[int]]

    def shards(self, index: Location, run_id: str, form: Form, *, thin: bool) -> Iterator[Shard]:
        survey = self.input.survey
        assert survey is not None
        note = survey_note(self.input.recording, survey)
        for cut in self.cuts:
            own = {name: self.input.spots[name] for block in cut for name in self.wanted[block]}
            runs, blocks = self.input.thinning(list(own.values())) if thin else ({}, set())
            yield replace(
                self.sharding.shard(cut, []),
                context=[survey.blocks[block] for block in sorted(blocks.difference(cut))],
                part=PartOrder(index, run_id, form, note, own, runs),
            )


@dataclass
class IndexPlan:
    sources: list[tuple[Source, list[Input]]] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> list[Input]:
        return [one for _, inputs in self.sources for one in inputs]

    def stints(self, contents: Contents, settings: Settings, most: int | None) -> tuple[list[Stint], int]:
        """The work left, and its frames. If there are many more than `most`, an even sample of that many."""
        missing = [(one, one.missing(contents)) for one in self.inputs]
        total = sum(len(frames) for _, blocks in missing for frames in blocks.values())
        share = 1 if most is None or total <= 1.25 * most else most / total
        stints, seen, taken = [], 0, 0
        for one, blocks in missing:
            wanted = {}
            for block, frames in blocks.items():
                seen += len(frames)
                if taken < seen * share:
                    wanted[block], taken = frames, taken + len(frames)
            if one.survey and wanted:
                remote = one.recording.root.remote
                sharding = Sharding(one.survey, one.chosen, temporal=False, remote=remote, frames=settings.shard_frames)
                stints.append(Stint(one, wanted, sharding, sharding.cut(list(wanted))))
        return stints, taken


def _finished(recording: Recording, contents: Contents, topics: Sequence[str]) -> Input | None:
    if (note := contents.known(recording)) is None:
        return None
    chosen = {name for name in note["cameras"] if not topics or any(names(topic, name) for topic in topics)}
    done: Counter[str] = Counter()
    for receipt in contents.of(recording):
        done[receipt["stream"]] += receipt["frames"] + len(receipt["rejects"])
    whole = len(chosen) >= max(1, len(topics)) and all(done[name] == note["cameras"][name] for name in chosen)
    return Input(recording, chosen, note["damage"]) if whole else None


def plan_index(
    sources: Sequence[Source], contents: Contents, settings: Settings, threads: Threads, progress: Progress
) -> IndexPlan:
    plan = IndexPlan()
    for source in sources:
        selection, inputs = Selection(source, settings.topics), []
        for number, recording in enumerate(source.recordings):
            progress("surveying", number, len(source.recordings))
            if finished := _finished(recording, contents, settings.topics):
                selection.checked = True
                inputs.append(finished)
            elif survey := selection.survey(recording, threads, poses=True):
                chosen = selection.choose(survey)
                inputs.append(
                    Input(recording, chosen, survey.damage, survey, spots(recording, survey, chosen, settings.poses))
                )
                plan.notes += survey.notes
        selection.check(depth_allowed=False)
        plan.damage += selection.unreadable
        plan.sources.append((source, inputs))
    return plan
