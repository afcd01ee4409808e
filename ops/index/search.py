"""The nearest descriptors in one version of an index."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..storage import Location
from .cache import Cache
from .files import get
from .quantiser import Quantiser
from .reader import SegmentReader
from .versions import Version

_FEW = 4096  # rows that are quicker to compare one by one than to find in the lists
Allowed = Sequence[np.ndarray | None]
"""For each open segment, which of its rows may be returned; None if all may."""


class Found(NamedTuple):
    """The best first."""

    similarities: np.ndarray
    segments: np.ndarray
    rows: np.ndarray


class Searcher:
    """Searches all the segments of one version."""

    def __init__(self, index: Location, version: Version) -> None:
        self.index, self.version = index, version
        self.cache = Cache(index)
        self._quantiser = version.quantiser and Quantiser.load(get(index, version.quantiser.file))
        width = version.fit.width if version.fit else 0
        self.segments = [
            SegmentReader(index, segment, width, self._quantiser, self.cache)
            for segment in version.segments
            if segment.live
        ]

    def _shortlist(self, query: np.ndarray, count: int, probes: int, allowed: Allowed) -> list[np.ndarray]:
        lists = None
        if self._quantiser:
            [query], [lists] = self._quantiser.route(query[None], probes)
        found = [
            reader.candidates(query, lists, count, mask) for reader, mask in zip(self.segments, allowed, strict=True)
        ]
        distances = np.concatenate([distances for distances, _ in found])
        limit = np.partition(distances, count - 1)[count - 1] if len(distances) > count else np.inf
        return [rows[distances <= limit] for distances, rows in found]

    def search(
        self, query: np.ndarray, top: int, allowed: Allowed | None = None, effort: tuple[int, int] | None = None
    ) -> Found:
        """`effort` is the lists to probe and the candidates to compare exactly; by default, as tuned."""
        allowed = [reader.live for reader in self.segments] if allowed is None else allowed
        pairs = list(zip(self.segments, allowed, strict=True))
        eligible = sum(  # a Python integer, which FAISS insists on
            reader.segment.rows if mask is None else int(np.count_nonzero(mask)) for reader, mask in pairs
        )
        if not eligible:
            return Found(np.empty(0, np.float32), np.empty(0, int), np.empty(0, int))
        query, tuned = np.ascontiguousarray(query, np.float32), self.version.quantiser
        if tuned is None:
            shortlist = self._shortlist(query, min(eligible, top + 8), 0, allowed)
        elif eligible <= _FEW:
            shortlist = [np.arange(reader.segment.rows) if m is None else np.flatnonzero(m) for reader, m in pairs]
        else:
            probes, candidates = effort or (tuned.probes, tuned.candidates)
            count = min(eligible, round(candidates * max(1, top / 10) ** 0.5) + top)
            # A filter thins every list, so more are probed; and more again while too few rows turn up.
            probes = round(probes * sum(reader.segment.rows for reader in self.segments) / eligible)
            while sum(map(len, shortlist := self._shortlist(query, count, probes, allowed))) < count:
                if probes >= tuned.lists:
                    break
                probes *= 4
        similarities = np.concatenate(
            [reader.similarities(query, rows) for reader, rows in zip(self.segments, shortlist, strict=True)]
        )
        segments, rows = np.repeat(np.arange(len(shortlist)), list(map(len, shortlist))), np.concatenate(shortlist)
        best = np.lexsort((rows, segments, -similarities))[:top]
        return Found(similarities[best], segments[best], rows[best])
