"""Writing a segment: receipts and frames as Parquet, and a FAISS file to search them by."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..storage import Location
from .batches import GROUP, Batch, Converter
from .files import File, adopt, new_id, put, table_bytes
from .parts import FRAMES
from .quantiser import Quantiser, library
from .versions import Segment


def write_receipts(index: Location, receipts: pa.Table) -> File:
    return put(index, f"segments/{new_id()}.receipts.parquet", table_bytes(receipts))


def write_search(index: Location, descriptors: Iterable[np.ndarray], quantiser: Quantiser | None) -> File | None:
    codes: Any = None
    for vectors in descriptors:
        if quantiser:
            quantiser.add(codes := codes or quantiser.new_lists(), vectors)
        else:
            codes = codes or library.index_factory(vectors.shape[1], "SQfp16", library.METRIC_L2)
            codes.add(vectors.astype(np.float32))
    if codes is None:
        return None
    data = quantiser.detached(codes) if quantiser else library.serialize_index(codes)
    return put(index, f"segments/{new_id()}.faiss", data.tobytes())


def _row_groups(batches: Sequence[Batch], convert: Converter) -> Iterator[tuple[pa.Table, np.ndarray]]:
    tables, arrays = [], []
    for chunk in (chunk for batch in batches for chunk in batch.chunks()):
        tables.append(chunk.frames())
        arrays.append(chunk.descriptors(convert))
        while sum(map(len, arrays)) >= GROUP:
            table, array = pa.concat_tables(tables), np.concatenate(arrays)
            yield table[:GROUP], array[:GROUP]
            tables, arrays = [table[GROUP:]], [array[GROUP:]]
    if sum(map(len, arrays)):
        yield pa.concat_tables(tables), np.concatenate(arrays)


def write_segment(
    index: Location, batches: Sequence[Batch], convert: Converter, quantiser: Quantiser | None
) -> Segment:
    """The live rows of these batches, a row group at a time.

    Each group's descriptors are one plain page, so they end its column chunk and a reader can fetch one by its offset.
    """
    kind = pa.binary(2 * (convert.fit.width if convert.fit else 1))
    schema = FRAMES.append(pa.field("descriptor", kind, nullable=False))
    leaves = [name + (".list.element" if name == "pose" else "") for name in FRAMES.names]
    name = f"segments/{new_id()}.frames.parquet"
    with (index / name).scratch() as scratch:
        with pq.ParquetWriter(
            scratch,
            schema,
            compression=dict.fromkeys(leaves, "zstd") | {"descriptor": "none"},  # pyright: ignore
            use_dictionary=leaves,  # pyright: ignore
            write_statistics=False,
            write_page_checksum=True,
            data_page_size=1 << 30,
        ) as writer:

            def written() -> Iterator[np.ndarray]:
                for table, array in _row_groups(batches, convert):
                    values = pa.Array.from_buffers(kind, len(array), [None, pa.py_buffer(array)])
                    writer.write_table(pa.table([*table.columns, values], schema=schema))
                    yield array

            search = write_search(index, written(), quantiser)
        frames = adopt(index, name, scratch)
    receipts = pa.concat_tables(batch.whole_receipts().filter(batch.live) for batch in batches)
    rows, span = sum(batch.rows for batch in batches), pc.min_max(receipts["file"]).as_py()  # pyright: ignore
    return Segment(
        receipts=write_receipts(index, receipts.combine_chunks()),
        frames=frames,
        search=search,
        rows=rows,
        live=rows,
        first=span["min"],
        last=span["max"],
    )
