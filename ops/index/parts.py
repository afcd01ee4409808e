"""A part: what a worker made of one shard. It waits in `pending` until some builder publishes it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ..describe.fit import Form
from ..sinks.sink import Item, Tally
from ..sources.recording import Block
from ..sources.traversals import FrameRef
from ..storage import Location
from .files import new_id, record_bytes, table_bytes

_TEXT, _COUNT = pa.string(), pa.int64()
FRAMES = pa.schema(
    dict.fromkeys(FrameRef._fields, _TEXT) | {"time": _COUNT, "pose": pa.list_(pa.float64()), "number": _COUNT}
)
# A receipt is for one stream of one input file within one part. Its rows follow those of the receipt before it.
RECEIPTS = pa.schema(
    {
        "file": _TEXT,
        "size": _COUNT,
        "version": _TEXT,
        "stream": _TEXT,
        "blocks": pa.list_(_COUNT),  # where each starts in the file
        "frames": _COUNT,  # thinned ones too
        "rows": _COUNT,
        "rejects": pa.list_(pa.list_(_TEXT)),
        "survey": _TEXT,  # JSON: what the whole recording held, so that a finished one need not be opened
        "run_id": _TEXT,
        "part": _TEXT,
        "slot": _COUNT,  # of its first row, in the part's files of records
        "form": _TEXT,
        "record": _COUNT,  # bytes
        "live": pa.bool_(),
    }
)


def write_part(
    index: Location,
    receipts: Sequence[dict[str, Any]],
    frames: pa.Table,
    form: Form,
    records: Sequence[np.ndarray] | np.ndarray,
    local: Sequence[np.ndarray] = (),
) -> None:
    """The receipts go last: a part without them is not there."""
    part = new_id()
    for ending, rows in ((form, records), ("local", local)):
        if len(rows):
            (index / f"parts/{part}.{ending}").write(record_bytes(rows))
    (index / f"parts/{part}.parquet").write(table_bytes(frames))
    slots = np.cumsum([0, *(receipt["rows"] for receipt in receipts)]).tolist()
    shared = {"part": part, "form": form, "record": len(records[0]) if len(records) else 0, "live": True}
    rows = [receipt | shared | {"slot": slot} for receipt, slot in zip(receipts, slots, strict=False)]
    (index / f"pending/{part}.parquet").write(table_bytes(pa.Table.from_pylist(rows, RECEIPTS)))


@dataclass(frozen=True)
class PartOrder:
    """Goes to the worker with its shard."""

    index: Location
    run_id: str
    form: Form
    survey: str = ""
    spots: Mapping[str, FrameRef] = field(default_factory=dict)  # the frames to index, by name
    # If thinning: the run and number of those frames, and of the ones before them in their runs.
    runs: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @contextmanager
    def open(self, blocks: Sequence[Block]) -> Iterator["IndexPartWriter"]:
        writer = IndexPartWriter(self, blocks)
        yield writer
        writer.close()


class IndexPartWriter:
    """Collects a shard's described frames, and writes them as a part."""

    def __init__(self, order: PartOrder, blocks: Sequence[Block]) -> None:
        self._order, self._blocks = order, blocks
        self._tallies: dict[str, Tally] = {}
        self._described: dict[str, Any] = {}

    def render(self, item: Item) -> None:
        pass

    def add(self, item: Item, rendered: None) -> None:
        if item.packet.frame and (name := item.packet.frame.name) in self._order.spots:
            self._tallies[name] = Tally().count(item)
            if item.described and not item.problem:
                self._described[name] = item.described

    def close(self) -> None:
        order, groups = self._order, defaultdict(list)
        for block in self._blocks:
            for frame in block.frames:
                if spot := order.spots.get(frame.name):
                    groups[block.file, frame.stream].append((block.start, spot))
        receipts, kept = [], []
        for (file, stream), members in groups.items():
            rejects = []
            for _, spot in members:
                unread = [(f"{file.name}:{spot.name}", "it was listed, but could not be read")]
                rejects += self._tallies[spot.name].rejects if spot.name in self._tallies else unread
            rows = [spot for _, spot in members if spot.name in self._described]
            kept += rows
            receipts.append(
                {
                    "file": members[0][1].file,
                    "size": file.size,
                    "version": file.version,
                    "stream": stream,
                    "blocks": sorted({start for start, _ in members}),
                    "frames": len(members) - len(rejects),
                    "rows": len(rows),
                    "rejects": [list(reject) for reject in rejects],
                    "survey": order.survey,
                    "run_id": order.run_id,
                }
            )
        described = [self._described[spot.name] for spot in kept]
        frames = pa.Table.from_pylist([spot._asdict() for spot in kept], FRAMES)
        local = [one.local for one in described if one.local is not None]
        write_part(order.index, receipts, frames, order.form, [one.record for one in described], local)
