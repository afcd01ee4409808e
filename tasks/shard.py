"""A shard, and how a recording is cut into shards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from ..catalog.manifests import Record
from ..ops.enhance.smoothing import WINDOW
from ..ops.frame import Frame
from ..ops.index.parts import PartOrder
from ..ops.keys import digest
from ..ops.metrics.samples import Sample, Watch
from ..ops.sensor.stream import spread_blocks
from ..ops.sinks.sink import Output, Writer
from ..ops.sources.depth_partners import DepthFrame, depth_partners
from ..ops.sources.recording import Block, Reader, Survey
from ..ops.sources.timeline import Timeline
from .commit import Target

_MOST_BYTES = 1 << 30  # of a shard's input, and of what a worker holds while it waits for a neighbour
_MOST_AHEAD = 512  # frames


@dataclass(frozen=True)
class Delivery:
    """One sink's share of a shard."""

    writer: Writer
    outputs: Sequence[Output]
    target: Target


@dataclass(frozen=True)
class Shard:
    """The blocks that one job decodes, and where their frames go."""

    reader: Reader
    blocks: Sequence[Block]
    context: Sequence[Block]  # read only for what neighbouring frames need to know of them
    neighbours: Mapping[str, Sequence[Frame]]
    chosen: Collection[str]  # streams
    deliveries: Sequence[Delivery]
    part: PartOrder | None = None  # if its frames go into an index
    watched: Mapping[str, Watch] = field(default_factory=dict)
    spread: Mapping[str, Sequence[Block]] = field(default_factory=dict)  # by stream: read if its white level is unsure
    depths: Mapping[str, DepthFrame] = field(default_factory=dict)  # by frame, if the treatment wants them

    def __str__(self) -> str:
        return self.blocks[0].file.name


@dataclass(frozen=True)
class ShardResult:
    """What a shard wrote and measured."""

    records: list[Record]
    frames: int  # rejected ones too
    sums: dict[str, float]  # seconds by stage, and brightness
    samples: list[Sample]


class Sharding:
    """Cuts one recording. The cuts depend on the recording alone, so that any executor can resume another's."""

    def __init__(
        self,
        survey: Survey,
        chosen: Collection[str],
        *,
        temporal: bool,
        remote: bool,
        frames: int | None,
        depth: bool = False,
    ) -> None:
        self._depths, self._spread = depth_partners(survey, chosen) if depth else {}, spread_blocks(survey, chosen)
        self._survey, self._chosen, self._frames, self._remote = survey, chosen, frames, remote
        self._timeline = Timeline(survey, chosen if temporal else (), WINDOW)
        self.counts = [sum(frame.stream in chosen for frame in block.frames) for block in survey.blocks]
        self._frames_before = list(accumulate(self.counts, initial=0))
        self._bytes_before = list(accumulate((block.size for block in survey.blocks), initial=0))
        placed = zip(self._timeline.frames, self._timeline.blocks, strict=True)
        hashes = (int(digest(frame, survey.blocks[index].file), 16) for frame, index in placed)
        self._hashes_before = list(accumulate(hashes, initial=0))

    def context(self, name: str) -> int:
        near = self._timeline.neighbours.get(name, range(0))
        depth = int(digest(self._survey.blocks[self._depths[name].block].file), 16) if name in self._depths else 0
        return self._hashes_before[near.stop] - self._hashes_before[near.start] + depth

    def cut(self, indices: Sequence[int]) -> list[Sequence[int]]:
        frames, blocks = self._frames or min(512, max(16, sum(self.counts[i] for i in indices) // 32)), 1
        if not self._frames and (near := self._timeline.neighbours.values()):
            # Context is read twice. On S3 that must stay under a fifth; elsewhere spreading the work matters more.
            windows, blocks = (12, 20) if self._remote else (2, 1)
            frames = max(frames, windows * sum(map(len, near)) // len(near))
        cuts: list[Sequence[int]] = []
        start = count = size = 0
        for stop, index in enumerate(indices, 1):
            block = self._survey.blocks[index]
            count, size = count + self.counts[index], size + block.size
            inside_file = stop < len(indices) and self._survey.blocks[indices[stop]].file == block.file
            full = (count >= frames and stop - start >= blocks) or (size >= _MOST_BYTES and not self._remote)
            if stop == len(indices) or (full and not (inside_file and self._survey.whole_files)):
                cuts.append(indices[start:stop])
                start, count, size = stop, 0, 0
        return cuts

    def _far_ahead(self, index: int, other: int) -> bool:
        return (
            self._frames_before[other] - self._frames_before[index + 1] > _MOST_AHEAD
            or self._bytes_before[other] - self._bytes_before[index + 1] > _MOST_BYTES
        )

    def shard(self, indices: Sequence[int], deliveries: Sequence[Delivery]) -> Shard:
        timeline, blocks, own = self._timeline, self._survey.blocks, set(indices)
        neighbours: dict[str, Sequence[Frame]] = {}
        names = (frame.name for index in indices for frame in blocks[index].frames)
        depths = {name: self._depths[name] for name in names if name in self._depths}
        context = {depth.block for depth in depths.values()}
        for index in indices:
            for frame in blocks[index].frames:
                if near := timeline.neighbours.get(frame.name):
                    neighbours[frame.name] = timeline.frames[near.start : near.stop]
                    others = timeline.blocks[near.start : near.stop]
                    context.update(other for other in others if other not in own or self._far_ahead(index, other))
        return Shard(
            self._survey.reader,
            [blocks[index] for index in indices],
            [blocks[index] for index in sorted(context)],
            neighbours,
            self._chosen,
            deliveries,
            spread=self._spread,
            depths=depths,
        )
