"""Pending parts and published segments alike, as rows to be read a chunk at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from ..describe.fit import Fit, Form
from ..storage import Location
from .files import parquet, read_records, read_table
from .parts import FRAMES, RECEIPTS
from .versions import Segment

if TYPE_CHECKING:
    from ..describe.forms import Forms

GROUP = 4096  # rows of a segment's row group
LIGHT = [name for name in RECEIPTS.names if name not in ("blocks", "rejects", "survey")]


class Batch:
    """`live` marks the receipts that count; a change to it is published with the next version."""

    def __init__(self, index: Location, receipts: str, frames: str, segment: Segment | None = None) -> None:
        self.index, self.receipts_name, self.frames_name, self.segment = index, receipts, frames, segment
        self.changed = False
        self._receipts: pa.Table | None = None

    @classmethod
    def of(cls, index: Location, segment: Segment) -> "Batch":
        return cls(index, segment.receipts.name, segment.frames.name, segment)

    @classmethod
    def pending(cls, index: Location) -> list["Batch"]:
        names = sorted(entry.name for entry in (index / "pending").walk())
        return [cls(index, f"pending/{name}", f"parts/{name}") for name in names]

    @property
    def receipts(self) -> pa.Table:
        """A segment's come without the bulky columns. Python 3.11's cached_property would read one file at a time."""
        if self._receipts is None:
            self._receipts = read_table(self.index / self.receipts_name, LIGHT if self.segment else None)
        return self._receipts

    def whole_receipts(self) -> pa.Table:
        table = read_table(self.index / self.receipts_name) if self.segment else self.receipts
        return table.set_column(RECEIPTS.get_field_index("live"), "live", pa.array(self.live))

    @cached_property
    def live(self) -> np.ndarray:
        return self.receipts["live"].to_numpy().copy()

    @cached_property
    def counts(self) -> np.ndarray:
        return self.receipts["rows"].to_numpy()

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum(self.counts)

    @property
    def rows(self) -> int:
        """Live ones. An untouched segment's receipts are not read."""
        return self.segment.live if self.segment and not self.changed else int(self.counts[self.live].sum())

    def kill(self, receipts: np.ndarray | Sequence[int]) -> None:
        self.changed |= bool(self.live[receipts].any())
        self.live[receipts] = False

    def owners(self, rows: np.ndarray) -> np.ndarray:
        """The receipt of each row."""
        return np.searchsorted(self._ends, rows, "right")

    def slots(self, rows: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        """Each row's receipt, and its place in the files of that receipt's part."""
        owners = self.owners(rows)
        receipts = self.receipts.take(owners)
        return receipts, receipts["slot"].to_numpy() + rows - (self._ends[owners] - self.counts[owners])

    def chunks(self) -> list["RowChunk"]:
        total = int(self.counts.sum())
        size = GROUP if self.segment else max(1, total)
        spans = (np.arange(start, min(total, start + size)) for start in range(0, total, size))
        chunks = (RowChunk(self, group, rows[self.live[self.owners(rows)]]) for group, rows in enumerate(spans))
        return [chunk for chunk in chunks if len(chunk.rows)]


@dataclass
class Converter:
    """Brings stored records to a later form. torch is imported only if there is something to compute."""

    fit: Fit | None
    refitted: bool = False  # so that segments' descriptors are out of date

    @cached_property
    def _forms(self) -> "Forms":
        from ..describe.forms import Forms

        assert self.fit is not None
        return Forms(self.fit)

    def __call__(self, records: np.ndarray, form: Form, to: Form) -> np.ndarray:
        return records if form == to else self._forms.advance_stored(records, form, to)


class RowChunk(NamedTuple):
    """One row group of a batch."""

    batch: Batch
    group: int
    rows: np.ndarray  # within the batch

    def _columns(self, names: Sequence[str]) -> pa.Table:
        with parquet(self.batch.index / self.batch.frames_name) as file:
            if not self.batch.segment:
                return file.read(names, use_threads=False).take(self.rows)
            return file.read_row_group(self.group, names, use_threads=False).take(self.rows - self.group * GROUP)

    def frames(self) -> pa.Table:
        return self._columns(FRAMES.names)

    def originals(self, convert: Converter, to: Form) -> np.ndarray:
        """From the records that the workers wrote."""
        receipts, slots = self.batch.slots(self.rows)
        parts = receipts["part"].to_numpy()
        pieces = []
        for run in np.split(np.arange(len(parts)), np.flatnonzero(parts[1:] != parts[:-1]) + 1):
            [first] = receipts.slice(run[0], 1).select(["part", "form", "record"]).to_pylist()
            file = self.batch.index / f"parts/{first['part']}.{first['form']}"
            pieces.append(convert(read_records(file, first["record"], slots[run]), first["form"], to))
        return np.concatenate(pieces)

    def descriptors(self, convert: Converter) -> np.ndarray:
        """(rows, width) in half precision."""
        if convert.refitted or not self.batch.segment:
            return self.originals(convert, "final").view(np.float16)
        [values] = self._columns(["descriptor"])["descriptor"].chunks
        return np.frombuffer(values.buffers()[1], np.float16, len(values) * values.type.byte_width // 2).reshape(
            len(values), -1
        )


def sample(batches: Sequence[Batch], count: int) -> list[RowChunk]:
    """About `count` rows, evenly spread. Chunks are passed over so that at most eight times as many are read."""
    chunks = [chunk for batch in batches for chunk in batch.chunks()]
    total = sum(len(chunk.rows) for chunk in chunks)
    chunks = chunks[:: max(1, min(total // (8 * count), len(chunks) // 64))]
    ends = np.cumsum([len(chunk.rows) for chunk in chunks])
    picks = np.sort(np.random.default_rng(0).choice(ends[-1], min(count, ends[-1]), replace=False))
    shares = np.split(picks, np.searchsorted(picks, ends[:-1]))
    return [
        chunk._replace(rows=chunk.rows[share - (end - len(chunk.rows))])
        for chunk, share, end in zip(chunks, shares, ends, strict=True)
        if len(share)
    ]
