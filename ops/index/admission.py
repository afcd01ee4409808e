"""Deciding which pending receipts join an index, and which published ones they replace."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .batches import Batch


def _rivals(published: Sequence[Batch], files: pa.Array) -> dict[str, list[tuple[Batch, int, dict[str, Any]]]]:
    """The live receipts for these input files."""
    rivals, span = defaultdict(list), pc.min_max(files).as_py()  # pyright: ignore
    for batch in published:
        if batch.segment and batch.segment.first <= span["max"] and span["min"] <= batch.segment.last:
            numbers = np.flatnonzero(pc.is_in(batch.receipts["file"], files).to_numpy() & batch.live)  # pyright: ignore
            receipts = batch.whole_receipts().take(numbers).to_pylist() if len(numbers) else []
            for number, receipt in zip(numbers, receipts, strict=True):
                rivals[receipt["file"]].append((batch, number, receipt))
    return rivals


def admit(published: Sequence[Batch], pending: Sequence[Batch], run_id: str) -> None:
    """Kill what would be doubled. A later reading of a changed file replaces the earlier.

    This run's own reading counts as later, whatever the clocks say.
    A receipt that overlaps another is dropped whole; its builder then finds the rest undone, and does it.
    """
    if not pending:
        return
    files = pc.unique(pa.chunked_array([chunk for batch in pending for chunk in batch.receipts["file"].chunks]))  # pyright: ignore
    rivals = _rivals(published, files)
    readings: dict[str, tuple[tuple[int, str], str]] = {}  # each file's identity, and the latest part to read it
    blocks: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))

    def accept(receipt: dict[str, Any]) -> None:
        file = receipt["file"]
        readings[file] = (receipt["size"], receipt["version"]), max(receipt["part"], readings.get(file, (0, ""))[1])
        blocks[file][receipt["stream"]].update(receipt["blocks"])

    for members in rivals.values():
        for _, _, receipt in members:
            accept(receipt)
    for batch in pending:
        columns = ["file", "size", "version", "stream", "blocks", "part", "run_id"]
        for number, receipt in enumerate(batch.receipts.select(columns).to_pylist()):
            file, identity = receipt["file"], (receipt["size"], receipt["version"])
            known, latest = readings.get(file, (identity, ""))
            if known != identity and (latest < receipt["part"] or receipt["run_id"] == run_id):
                for other, index, _ in rivals.pop(file):
                    other.kill([index])
                del blocks[file]
            elif known != identity or not blocks[file][receipt["stream"]].isdisjoint(receipt["blocks"]):
                batch.kill([number])
                continue
            accept(receipt)
            rivals[file].append((batch, number, {}))
