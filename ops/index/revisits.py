"""A few of the frames that a run indexed, each with its nearest neighbours. It needs no model."""

import numpy as np

from ..sources.traversals import FrameRef
from ..storage import Location
from .filters import Filter
from .search import Searcher
from .versions import Version

_APART = (2**60, 100, 8)  # frames of its own traversal to leave out: all, or fewer if nothing else is like it


def revisits(
    index: Location, version: Version, run_id: str, count: int, top: int
) -> list[list[tuple[FrameRef, float]]]:
    """Each list is a frame, then its hits, with their similarities."""
    searcher, own = Searcher(index, version), []
    for reader in searcher.segments:
        mine = (reader.batch.receipts["run_id"].to_numpy() == run_id) & reader.batch.live
        rows = np.flatnonzero(np.repeat(mine, reader.batch.counts))
        own += [(reader, row) for row in rows[:: -(-len(rows) // count) or 1]]
    found, live = [], [reader.live for reader in searcher.segments]
    for reader, row in own[:: -(-len(own) // count) or 1]:
        spot, [descriptor] = FrameRef(**reader.details(row)), reader.descriptors(np.array([row]))
        for apart in _APART:
            allowed = Filter(exclude_frames=apart).apart_from(spot, searcher.segments, live)
            if hits := [hit for hit in zip(*searcher.search(descriptor, top, allowed), strict=True) if hit[0] > 0]:
                found.append(
                    [(spot, 1.0), *((FrameRef(**searcher.segments[s].details(r)), float(v)) for v, s, r in hits)]
                )
                break
    return found
