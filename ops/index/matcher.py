"""From query frames to hits: describe, search, re-rank, and weigh up sequences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from ..describe.described import BYTES, Described
from ..sources.traversals import FrameRef
from ..storage import Location
from ..threads import Threads
from .creation import description
from .files import read_records
from .filters import Filter
from .hits import Answer, Hit
from .search import Allowed, Found, Searcher
from .sequences import Shortlist, sequence_evidence
from .versions import Version

RERANKED = 25
_CENTRED = 512  # queries in a row whose mean is taken
_CENTRING = 0.8  # of that mean: with all of it taken off, a parked camera's frames would be nothing but noise
Thing = TypeVar("Thing")


def _in_groups(things: Iterable[Thing], size: int) -> Iterator[list[Thing]]:
    iterator = iter(things)
    return iter(lambda: list(islice(iterator, size)), [])


class _Query(NamedTuple):
    """A described query frame."""

    spot: FrameRef
    descriptor: np.ndarray
    local: np.ndarray | None


class _Ranking(NamedTuple):
    """A query frame's hits, with the evidence for each."""

    spot: FrameRef
    hits: list[Hit]
    evidence: np.ndarray  # for the first hits: log odds if re-ranked, else similarities


def _centred(queries: list[_Query]) -> list[_Query]:
    """Without most of what the frames of a traversal share: the camera, the night. A few frames share the place too."""
    by_traversal = defaultdict(list)
    for query in queries:
        by_traversal[query.spot.traversal].append(query.descriptor)
    shifts = {name: np.sum(some, axis=0) * (_CENTRING / (len(some) + 10)) for name, some in by_traversal.items()}
    moved = (query.descriptor - shifts[query.spot.traversal] for query in queries)
    return [q._replace(descriptor=v / np.linalg.norm(v)) for q, v in zip(queries, moved, strict=True)]


class Matcher:
    """One version of an index, with its models loaded."""

    def __init__(self, index: Location, version: Version, backbone: bytes, device: str) -> None:
        self.searcher = Searcher(index, version)
        self.searcher.cache.keep_only(version.files())
        self.describer = replace(description(index, version, backbone), form="final").load(device, threads=1)

    def _local_features(self, found: Found, threads: Threads) -> np.ndarray:
        places = []
        for segment, row in zip(found.segments, found.rows, strict=True):
            receipts, slots = self.searcher.segments[segment].batch.slots(row[None])
            places.append((self.searcher.index / f"parts/{receipts['part'][0].as_py()}.local", slots))
        return np.concatenate(list(threads.wait(lambda place: read_records(place[0], BYTES, place[1]), places, 32)))

    def _rank(self, query: _Query, top: int, allowed: Allowed, rerank: bool, threads: Threads) -> _Ranking:
        found = self.searcher.search(query.descriptor, max(top, RERANKED), allowed)
        scores, evidence = found.similarities.astype(float), found.similarities[:RERANKED].astype(float)
        if rerank and query.local is not None and len(evidence):
            local = self._local_features(Found(*(column[:RERANKED] for column in found)), threads)
            evidence = self.describer.rerank(query.local, local, evidence).astype(float)
            scores = np.pad(expit(evidence), (0, len(scores) - len(evidence)))
        hits = [
            Hit(score=float(score), similarity=float(similarity), **self.searcher.segments[segment].details(row))
            for score, similarity, segment, row in zip(scores, *found, strict=True)
        ]
        return _Ranking(query.spot, hits, evidence)

    def _described(self, frames: Iterable[tuple[FrameRef, np.ndarray]], threads: Threads) -> Iterator[_Query]:
        def describe(
            batch: list[tuple[FrameRef, np.ndarray]],
        ) -> Iterable[tuple[tuple[FrameRef, np.ndarray], Described]]:
            return zip(batch, self.describer([small for _, small in batch], queries=True), strict=True)

        for (spot, _), one in chain.from_iterable(
            threads.compute(describe, _in_groups(frames, self.describer.batch_frames))
        ):
            yield _Query(spot, one.record.view(np.float16).astype(np.float32), one.local)

    def answers(
        self,
        frames: Iterable[tuple[FrameRef, np.ndarray]],
        *,
        top: int,
        sequence: int,
        rerank: bool,
        only: Filter,
        threads: Threads,
    ) -> list[Answer]:
        """`frames` are shrunk ones. Answers come by traversal, in order."""
        readers = self.searcher.segments
        common = only.common(readers)

        def rank(query: _Query) -> _Ranking:
            ranking = self._rank(query, top, only.apart_from(query.spot, readers, common), rerank, threads)
            return ranking if sequence > 1 else _ordered(ranking, top)

        queries = self._described(frames, threads)
        if sequence > 1:
            queries = chain.from_iterable(map(_centred, _in_groups(queries, _CENTRED)))
        traversals: dict[str, list[_Ranking]] = defaultdict(list)
        for ranking in threads.compute(rank, queries):
            traversals[ranking.spot.traversal].append(ranking)
        answers = []
        for rankings in traversals.values():
            rankings.sort(key=lambda ranking: ranking.spot.number)
            if sequence > 1:
                probabilities = rerank and self.searcher.version.models.local_features
                rankings = [_ordered(one, top) for one in _in_sequence(rankings, sequence, probabilities)]
            answers += [Answer(spot.name, spot.source, *spot[2:], hits=hits) for spot, hits, _ in rankings]
        return answers


def _ordered(ranking: _Ranking, top: int) -> _Ranking:
    order = [*np.argsort(-ranking.evidence, kind="stable"), *range(len(ranking.evidence), len(ranking.hits))]
    return ranking._replace(hits=[ranking.hits[index] for index in order[:top]])


def _in_sequence(rankings: Sequence[_Ranking], length: int, probabilities: bool) -> Iterator[_Ranking]:
    codes: dict[str, int] = {}
    shortlists = [
        Shortlist(
            spot.number,
            np.array([codes.setdefault(hit.traversal, len(codes)) for hit in hits[:RERANKED]]),
            np.array([hit.number for hit in hits[:RERANKED]]),
            evidence,
        )
        for spot, hits, evidence in rankings
        if hits
    ]
    means = iter(sequence_evidence(shortlists, length))
    for spot, hits, evidence in rankings:
        if hits:
            evidence = next(means)
            scores = np.zeros(len(hits)) if probabilities else np.full(len(hits), -1.0)
            scores[:RERANKED] = expit(evidence) if probabilities else evidence
            hits = [replace(hit, score=float(score)) for hit, score in zip(hits, scores, strict=True)]
        yield _Ranking(spot, hits, evidence)
