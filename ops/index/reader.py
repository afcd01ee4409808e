"""One segment, open for queries. Its FAISS file and its frames' details are memory-mapped."""

import os
import weakref
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..storage import Location
from .batches import Batch
from .cache import Cache
from .parts import FRAMES
from .quantiser import Quantiser, library
from .versions import Segment


def _details(file: pq.ParquetFile) -> pa.Table:
    """The frames without their descriptors, but with where each lies in the file."""
    size, offsets = file.schema_arrow.field("descriptor").type.byte_width, []
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        column = group.column(group.num_columns - 1)
        offsets.append(column.data_page_offset + column.total_compressed_size - size * np.arange(group.num_rows, 0, -1))
    table = file.read(FRAMES.names, use_threads=False).unify_dictionaries().combine_chunks()
    return table.append_column("offset", pa.array(np.concatenate(offsets)))


class SegmentReader:
    """Searches one segment, and fetches its frames' details."""

    def __init__(
        self, index: Location, segment: Segment, width: int, quantiser: Quantiser | None, cache: Cache
    ) -> None:
        assert segment.search is not None
        self.segment, self.batch = segment, Batch.of(index, segment)
        self._size, self._quantiser = 2 * width, quantiser
        path = cache.checked(segment.frames)
        if (details := cache.entry(segment.frames, "arrow")).stat() is None:
            table = _details(pq.ParquetFile(path, read_dictionary=["source", "stream", "file", "traversal"]))
            with details.scratch() as scratch:
                with pa.ipc.new_file(str(scratch), table.schema) as writer:
                    writer.write_table(table)
                details.adopt(scratch)
        self.frames = pa.ipc.open_file(pa.memory_map(str(details))).read_all()
        self._offsets = self.frames["offset"].to_numpy()
        self._descriptors = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptors)
        self._codes = library.read_index(str(cache.checked(segment.search)), library.IO_FLAG_MMAP_IFC)
        if quantiser:
            quantiser.attach(self._codes)

    @cached_property
    def live(self) -> np.ndarray | None:
        """Which rows count; None if all do."""
        return None if self.segment.live == self.segment.rows else np.repeat(self.batch.live, self.batch.counts)

    def details(self, row: int) -> dict[str, Any]:
        return {name: self.frames[name][row].as_py() for name in FRAMES.names}

    def descriptors(self, rows: np.ndarray) -> np.ndarray:
        """Rows are read, not mapped: a map would soon hold every page near one that was ever wanted."""
        data = b"".join(os.pread(self._descriptors, self._size, offset) for offset in self._offsets[rows].tolist())
        return np.frombuffer(data, np.float16).reshape(len(rows), self._size // 2).astype(np.float32)

    def similarities(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.einsum("ij,j->i", self.descriptors(rows), query)

    def candidates(
        self, query: np.ndarray, lists: np.ndarray | None, count: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimated distances and rows. With `lists`, the query is the rotated one."""
        bitmap = None if allowed is None else np.packbits(allowed, bitorder="little")
        selector = None if bitmap is None else library.IDSelectorBitmap(bitmap)
        if lists is None:
            settings = library.SearchParameters(sel=selector)
            [distances], [rows] = self._codes.search(query[None], count, params=settings)
        else:
            distances, rows = Quantiser.scan(self._codes, query, lists, count, selector)
        return distances[rows >= 0], rows[rows >= 0]
