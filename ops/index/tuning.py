"""Measuring compressed search against exact search, and choosing the least effort that is good enough."""

import numpy as np

from ..storage import Location
from ..threads import Threads
from .batches import Batch, Converter, RowChunk, sample
from .quantiser import library
from .search import Searcher
from .versions import Quantised, Version

_QUERIES, _TOP = 200, 10
_SCANNED = 8000  # codes at least, which take a millisecond: frames of places appended later are filed less surely
_TARGET = 0.975  # above 0.95 by more than the error of so few queries
_EFFORTS = [
    (6, 60),
    (6, 120),
    (8, 120),
    (12, 120),
    (16, 120),
    (16, 240),
    (32, 240),
    (32, 480),
    (64, 480),
    (128, 960),
    (256, 1920),
]


def _queries(batches: list[Batch]) -> np.ndarray:
    """Stored frames, disturbed by the differences between others: a real query is never one of the stored."""
    vectors = np.concatenate([chunk.descriptors(Converter(None)) for chunk in sample(batches, _QUERIES)])
    noise = np.random.default_rng(0).normal(size=(len(vectors), len(vectors))) @ (vectors - vectors.mean(0, float))
    queries = (vectors + 0.5 * noise / (np.linalg.norm(noise, axis=1, keepdims=True) + 1e-9)).astype(np.float32)
    library.normalize_L2(queries)
    return queries


def exact_similarities(batches: list[Batch], queries: np.ndarray, top: int, threads: Threads) -> np.ndarray:
    """(queries, top), by one pass over every descriptor."""

    def best(chunk: RowChunk) -> np.ndarray:
        library.omp_set_num_threads(1)
        vectors = chunk.descriptors(Converter(None)).astype(np.float32)
        return library.knn(queries, vectors, top, library.METRIC_INNER_PRODUCT)[0]

    found = np.full((len(queries), top), -np.inf, np.float32)
    for more in threads.compute(best, (chunk for batch in batches for chunk in batch.chunks())):
        found = np.sort(np.hstack([found, more]))[:, -top:]
    return found[:, ::-1]


def tuned(index: Location, version: Version, threads: Threads) -> Quantised:
    """A hit is right if it is as similar as the exact tenth, so duplicate frames do not count as misses."""
    assert version.quantiser is not None
    batches = [Batch.of(index, segment) for segment in version.segments]
    queries, searcher = _queries(batches), Searcher(index, version)
    bars = exact_similarities(batches, queries, _TOP, threads)[:, -1:] - 1e-6
    effort, recall = _EFFORTS[0], 0.0
    fewest = -(-_SCANNED * version.quantiser.lists // version.rows)
    for effort in ((max(probes, fewest), candidates) for probes, candidates in _EFFORTS):
        found = np.array([searcher.search(query, _TOP, effort=effort).similarities for query in queries])
        if (recall := float((found >= bars).mean())) >= _TARGET:
            break
    measured = {"probes": effort[0], "candidates": effort[1], "recall": recall, "recall_frames": version.rows}
    return version.quantiser.model_copy(update=measured)
