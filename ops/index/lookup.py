"""Finding one frame of an index by its name."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..errors import InputError
from ..storage import Location
from .batches import Batch
from .files import read_table
from .revision import under
from .versions import Version

FrameRow = dict[str, Any]


def find_frame(index: Location, version: Version, name: str, source: str | None) -> tuple[FrameRow, FrameRow]:
    """Its details, and the receipt of the run that described it."""
    found = []
    for segment in version.segments:
        if source and (segment.last < source or segment.first > f"{source}0"):  # "0" follows "/"
            continue
        frames, batch = read_table(index / segment.frames.name, ["name", "source", "file"]), Batch.of(index, segment)
        named = pc.equal(frames["name"], name).to_numpy() & (under(frames["file"], [source]) if source else True)  # pyright: ignore
        rows = np.flatnonzero(named)
        rows = rows[batch.live[batch.owners(rows)]]
        found += zip(frames.take(rows).to_pylist(), batch.slots(rows)[0].to_pylist(), strict=True)
    if not found:
        raise InputError(f"{index}: it has no frame {name}; give a hit's `name` as `index query` printed it")
    if len(found) > 1:
        sources = ", ".join(frame["source"] for frame, _ in found[:3])
        raise InputError(f"{index}: {len(found)} frames are called {name}; choose with --source, from {sources}")
    return found[0]
