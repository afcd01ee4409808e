"""Which of an index's frames a query may return."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..sources.traversals import FrameRef
from .reader import SegmentReader
from .revision import under
from .search import Allowed

Moment = str | float | datetime


def parse_moment(moment: Moment) -> int:
    """Nanoseconds, from seconds as a log stamps them or from an ISO date, which is UTC unless it says otherwise."""
    try:
        return round(max(-(2**62), min(2**63 - 1, Decimal(str(moment)) * 10**9)))
    except (InvalidOperation, ValueError, ArithmeticError):
        pass
    try:
        date = moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment).strip().upper())
    except ValueError:
        raise InputError(f"{moment}: not a time; give seconds, or a date such as 2026-03-01T22:00") from None
    return parse_moment(date.replace(tzinfo=date.tzinfo or UTC).timestamp())


def _equal(column: pa.ChunkedArray, text: str) -> np.ndarray:
    [coded] = column.chunks
    return coded.indices.to_numpy() == coded.dictionary.index(text).as_py()


def _between(column: pa.ChunkedArray, first: float, last: float) -> np.ndarray:
    values = column.fill_null(0).to_numpy()
    return column.is_valid().to_numpy() & (values >= first) & (values <= last)


@dataclass(frozen=True)
class Filter:
    """The limits that a query puts on its hits."""

    sources: Sequence[str] = ()
    after: int | None = None
    before: int | None = None
    exclude_seconds: float | None = None
    exclude_frames: int | None = None

    def __post_init__(self) -> None:
        if not (0 <= (self.exclude_seconds or 0) < 1e9 and (self.exclude_frames or 0) >= 0):
            raise InputError("--exclude-seconds and --exclude-frames must be 0 or more")

    def common(self, readers: Sequence[SegmentReader]) -> Allowed:
        """What holds for every query."""
        allowed = []
        for reader in readers:
            masks = [] if reader.live is None else [reader.live]
            if self.sources:
                masks.append(np.repeat(under(reader.batch.receipts["file"], self.sources), reader.batch.counts))
            if (self.after, self.before) != (None, None):
                span = (-np.inf if self.after is None else self.after, np.inf if self.before is None else self.before)
                masks.append(_between(reader.frames["time"], *span))
            allowed.append(np.logical_and.reduce(masks) if masks else None)
        return allowed

    def apart_from(self, query: FrameRef, readers: Sequence[SegmentReader], common: Allowed) -> Allowed:
        """Less the query's own neighbours: in time, from any camera of its recording; in number, from its own."""
        rules = []
        if self.exclude_seconds is not None:
            if query.time is None:
                raise InputError(f"{query.file}: this frame has no time; use --exclude-frames for stills")
            rules.append(("source", query.source, "time", query.time, round(self.exclude_seconds * 1e9)))
        if self.exclude_frames is not None:
            rules.append(("traversal", query.traversal, "number", query.number, self.exclude_frames))
        allowed = list(common)
        for kind, own, measure, centre, reach in rules:
            for number, (reader, mask) in enumerate(zip(readers, allowed, strict=True)):
                if (same := _equal(reader.frames[kind], own)).any():
                    near = same & _between(reader.frames[measure], centre - reach, centre + reach)
                    allowed[number] = ~near if mask is None else mask & ~near
        return allowed
