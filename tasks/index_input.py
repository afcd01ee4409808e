"""A recording as an index sees it: which of its frames the index lacks, and shards that add them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from ..ops.describe.thinning import RUN
from ..ops.index.contents import IndexContents, Receipt, is_misplaced, survey_note
from ..ops.index.parts import PartOrder
from ..ops.sources.changes import ACTIVE
from ..ops.sources.recording import Block, Recording, Survey
from ..ops.sources.selection import among
from ..ops.sources.traversals import FrameRef
from ..ops.storage import Entry, Location
from .shard import Shard

Missing = dict[int, list[str]]
"""The names of a recording's frames that are still to do, by block."""


@dataclass
class IndexInput:
    """A recording to index. One that was finished before is not opened, and has no survey."""

    recording: Recording
    chosen: set[str]
    damage: list[str]
    survey: Survey | None = None
    spots: dict[str, FrameRef] = field(default_factory=dict)
    poses: str | None = None  # the trajectory that was asked for

    @classmethod
    def finished(
        cls, recording: Recording, contents: IndexContents, topics: Sequence[str], poses: str | None
    ) -> Self | None:
        """The recording, if the index's receipts show that it holds all of it."""
        if (note := contents.known(recording, poses)) is None:
            return None
        chosen, done = among(note["cameras"], topics), Counter[str]()
        for receipt in contents.of(recording):
            done[receipt["stream"]] += receipt["frames"] + len(receipt["rejects"])
        whole = len(chosen) >= max(1, len(topics)) and all(done[name] == note["cameras"][name] for name in chosen)
        return cls(recording, chosen, note["damage"]) if whole else None

    @property
    def root(self) -> Location:
        return self.recording.root

    @property
    def files(self) -> list[Entry]:
        """With those that a data set lists but lacks, whose frames are rejected."""
        listed = (block.file for block in self.survey.blocks) if self.survey else ()
        return list(dict.fromkeys([*self.recording.files, *listed]))

    def receipts(self, contents: IndexContents) -> list[Receipt]:
        return [receipt for receipt in contents.of(self) if receipt["stream"] in self.chosen]

    def stale(self, contents: IndexContents) -> set[str]:
        """The files whose rows are out of date, though the files are not.

        Their times or poses have changed, or they are a bag that was indexed while open and has since been closed.
        """
        closed = {name for file in self.files if contents.holds(name := f"{self.root}/{file.name}{ACTIVE}")}
        if self.survey is None:
            return closed
        return closed | {
            one["file"] for one in self.receipts(contents) if is_misplaced(one["survey"], self._note, one["stream"])
        }

    def missing(self, contents: IndexContents) -> Missing:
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
    def _runs(self) -> dict[tuple[str, int], list[tuple[int, FrameRef]]]:
        """The frames of each run of thinning, with their blocks."""
        runs = defaultdict(list)
        for index, block in enumerate(self.survey.blocks if self.survey else ()):
            for spot in filter(None, (self.spots.get(frame.name) for frame in block.frames)):
                runs[spot.traversal, spot.number // RUN].append((index, spot))
        return runs

    def _thinning(self, own: Sequence[FrameRef]) -> tuple[dict[str, tuple[int, int]], set[int]]:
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

    def indexed(self, shard: Shard, cut: Sequence[int], wanted: Missing, order: PartOrder, *, thin: bool) -> Shard:
        """The shard of these blocks, made to put their `wanted` frames into the index too."""
        assert self.survey is not None
        if not (own := {name: self.spots[name] for block in cut for name in wanted.get(block, ())}):
            return shard
        runs, earlier = self._thinning(list(own.values())) if thin else ({}, set())
        context = {self.survey.blocks[block] for block in earlier.difference(cut)}.union(shard.context)
        return replace(
            shard,
            context=sorted(context, key=self._places.__getitem__),
            part=replace(order, survey=self._note, spots=own, runs=runs),
        )

    @cached_property
    def _places(self) -> dict[Block, int]:
        return {block: index for index, block in enumerate(self.survey.blocks if self.survey else ())}

    @cached_property
    def _note(self) -> str:
        assert self.survey is not None
        return survey_note(self.recording, self.survey, self.spots.values(), self.poses)


def count(missing: Iterable[Missing]) -> int:
    return sum(len(frames) for blocks in missing for frames in blocks.values())


def even_sample(missing: Sequence[Missing], most: int | None) -> list[Missing]:
    """If there are many more than `most` frames, evenly spread blocks that hold about that many."""
    total = count(missing)
    share = 1 if most is None or total <= 1.25 * most else most / total
    samples, seen, taken = [], 0, 0
    for blocks in missing:
        samples.append(wanted := {})
        for block, frames in blocks.items():
            seen += len(frames)
            if taken < seen * share:
                wanted[block], taken = frames, taken + len(frames)
    return samples
