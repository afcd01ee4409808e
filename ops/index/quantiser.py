"""Compressed search: inverted lists of one-bit RaBitQ codes, shared by every segment of a generation.

Vectors are routed to lists by their leading principal components alone, which makes filing one four times
cheaper. They are whitened, or a few would decide, and split the frames of a place between lists.
A vector's code is of the whole vector, if the memory budget allows.
"""

import threading
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, Self

import faiss
import numpy as np
import safetensors.numpy
from faiss.contrib.ivf_tools import add_preassigned

from ..errors import InputError
from .gpu import faiss_gpu_problem

EXACT_UP_TO = 50_000  # rows
_FEWEST = 1024  # rows that are worth compressing, whatever the budget
_ROUTING = 256  # dimensions
_OVERHEAD = 16  # bytes a vector: its id and two factors
_STEP = 8192
library: Any = faiss  # its stubs know neither the Python wrappers nor the GPU build


def dimensions_for(rows: int, width: int, memory: int) -> int | None:
    """The bits of a code, or None for exact search."""
    if rows < _FEWEST or (rows <= EXACT_UP_TO and 2 * rows * width <= memory):
        return None
    whole = 1 << (width - 1).bit_length()  # the rotation pads a vector to a power of two
    for dimensions in (whole, *(fewer for fewer in (512, 256, 128) if fewer < whole)):
        if rows * (dimensions // 8 + _OVERHEAD) <= memory:
            return dimensions
    raise InputError(f"--memory: {rows} frames need at least {rows * 32 / 1e9:.2g} GB; raise the budget")


def lists_for(rows: int) -> int:
    return min(32_768, 2 ** round(np.log2(2 * rows**0.5)), 2 ** int(np.log2(rows / 32)))


def sample_size(rows: int) -> int:
    return min(rows, 32 * lists_for(rows), 1 << 19)


def _transformed(index: Any, vectors: np.ndarray) -> np.ndarray:
    vectors = np.ascontiguousarray(vectors, np.float32)
    for step in range(index.chain.size()):
        vectors = index.chain.at(step).apply(vectors)
    return vectors


def _in_steps(index: Any, vectors: np.ndarray) -> Iterable[np.ndarray]:
    return (_transformed(index, vectors[start : start + _STEP]) for start in range(0, len(vectors), _STEP))


def _principal(sample: np.ndarray, dimensions: int, *, whitened: bool = False) -> Any:
    """A projection on the leading components. FAISS's PCA would keep all the others in its file."""
    pca, some = library.PCAMatrix(sample.shape[1], dimensions, -0.5 * whitened), sample[:: -(-len(sample) // 32_768)]
    pca.epsilon = 1e-5 * len(some)  # its eigenvalues are sums over the sample
    pca.train(some.astype(np.float32))
    projection = library.LinearTransform(sample.shape[1], dimensions, True)
    projection.A, projection.b, projection.is_trained = pca.A, pca.b, True
    return projection


class Quantiser:
    """The centroids and code settings by which descriptors are compressed."""

    def __init__(self, router: Any, coder: Any, *, gpu: bool = False) -> None:
        self._router, self._coder = router, coder
        self._empty = library.downcast_index(coder.index)
        self._routes = library.index_cpu_to_all_gpus(router.index) if gpu else router.index
        self._turn = threading.Lock() if gpu else nullcontext()  # a GPU index serves one thread at a time

    @classmethod
    def train(cls, sample: np.ndarray, lists: int, dimensions: int, device: str) -> Self:
        gpu, width = device != "cpu" and faiss_gpu_problem() is None, sample.shape[1]
        routing = min(_ROUTING, width)
        router = library.IndexPreTransform(_principal(sample, routing, whitened=True), library.IndexFlatL2(routing))
        reduced = np.concatenate(list(_in_steps(router, sample)))
        means = library.Kmeans(routing, lists, niter=6, spherical=True, seed=0, min_points_per_centroid=1, gpu=gpu)
        means.train(reduced)
        router.index.add(means.centroids)
        owners = means.assign(reduced)[1]

        codes = library.IndexIVFRaBitQ(library.IndexFlatL2(dimensions), dimensions, lists)
        rotation = library.HadamardRotation(min(width, dimensions), 0)
        coder = library.IndexPreTransform(rotation, codes)
        if dimensions < width:
            coder.prepend_transform(_principal(sample, dimensions))
        sums = np.zeros((lists, dimensions), np.float32)
        for start, rotated in zip(range(0, len(sample), _STEP), _in_steps(coder, sample), strict=True):
            np.add.at(sums, owners[start : start + _STEP], rotated)
        codes.quantizer.add(sums / np.maximum(np.bincount(owners, minlength=lists), 1)[:, None].astype(np.float32))
        codes.is_trained = coder.is_trained = True
        return cls(router, coder, gpu=gpu)

    def dump(self) -> bytes:
        parts = {"router": self._router, "coder": self._coder}
        return safetensors.numpy.save({name: library.serialize_index(part) for name, part in parts.items()})

    @classmethod
    def load(cls, data: bytes, device: str = "cpu") -> Self:
        parts = {name: library.deserialize_index(part) for name, part in safetensors.numpy.load(data).items()}
        return cls(**parts, gpu=device != "cpu" and faiss_gpu_problem() is None)

    def route(self, vectors: np.ndarray, probes: int) -> tuple[np.ndarray, np.ndarray]:
        """The vectors as the lists' codes see them, and their nearest lists."""
        vectors = np.ascontiguousarray(vectors, np.float32)
        reduced = _transformed(self._router, vectors)
        with self._turn:
            lists = self._routes.search(reduced, min(probes, self._empty.nlist))[1]
        return _transformed(self._coder, vectors), lists

    def new_lists(self) -> Any:
        codes = library.IndexIVFRaBitQ(self._empty.quantizer, self._empty.d, self._empty.nlist)
        codes.is_trained = True
        return codes

    def add(self, codes: Any, vectors: np.ndarray) -> None:
        rotated, lists = self.route(vectors, 1)
        add_preassigned(codes, rotated, lists[:, 0])

    @staticmethod
    def detached(codes: Any) -> np.ndarray:
        """The lists' bytes, without the centroids that would be most of a small segment's file."""
        codes.quantizer = none = library.IndexFlatL2(codes.d)
        data = library.serialize_index(codes)
        del none
        return data

    def attach(self, codes: Any) -> None:
        codes.own_fields, codes.quantizer = False, self._empty.quantizer

    @staticmethod
    def scan(codes: Any, rotated: np.ndarray, lists: np.ndarray, count: int, selector: Any) -> tuple[Any, Any]:
        """One query's estimated distances and rows."""
        distances, rows = np.empty(count, np.float32), np.empty(count, np.int64)
        settings = library.IVFRaBitQSearchParameters(nprobe=lists.size, sel=selector, qb=4)
        unused = np.zeros(lists.size, np.float32)
        query, *pointers = map(library.swig_ptr, (rotated, lists, unused, distances, rows))
        codes.search_preassigned_c(1, query, count, *pointers, False, settings)
        return distances, rows
