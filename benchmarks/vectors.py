"""Building, appending to and searching millions of descriptors, beside a stock FAISS IVF-PQ on the same data."""

import argparse
import json
import os
import resource
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa

from tapetum.ops.describe.fit import GROWN, Fit
from tapetum.ops.index.batches import Batch, Converter, sample
from tapetum.ops.index.files import new_id, put
from tapetum.ops.index.parts import FRAMES, write_part
from tapetum.ops.index.revision import Reviser
from tapetum.ops.index.search import Searcher
from tapetum.ops.index.tuning import exact_similarities
from tapetum.ops.index.versions import Fitted, Models, Version, Weights, latest, publish
from tapetum.ops.storage import Location, locate
from tapetum.ops.threads import Threads, usable_cores

from .harness import row, timed

WIDTH, PART, QUERIES, TOP = 1024, 512, 300, 10
_SPECTRUM = ((np.arange(WIDTH) + 8.0) ** -0.4).astype(np.float32)  # variance falls off, as after PCA


class Clusters:
    """Places of 250 frames each, in regions of 100 places. Two frames of one place have a cosine of about 0.6."""

    def __init__(self, count: int) -> None:
        rng, places = np.random.default_rng(0), count // 250
        regions = rng.standard_normal((places // 100 + 1, WIDTH), np.float32)
        self._places = 0.5 * regions[np.arange(places) // 100] + rng.standard_normal((places, WIDTH), np.float32)

    def draw(self, seed: int, count: int) -> np.ndarray:
        rng = np.random.default_rng(seed + 1)
        vectors = self._places[rng.integers(len(self._places), size=count)]
        vectors += 0.9 * rng.standard_normal((count, WIDTH), np.float32)
        vectors *= _SPECTRUM
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def describe(index: Location, clusters: Clusters, parts: range, threads: Threads) -> None:
    """Leave what workers would, 32 parts to a log."""

    def write(part: int) -> None:
        file, numbers = f"/logs/{part // 32:06}.bag", list(range(part % 32 * PART, (part % 32 + 1) * PART))
        columns = {name: [file] * PART for name in ("source", "file", "traversal")} | {"stream": ["camera"] * PART}
        columns |= {"name": list(map(str, numbers)), "time": numbers, "number": numbers, "pose": [None] * PART}
        receipt = {"file": file, "size": 1, "version": "1", "stream": "camera", "blocks": numbers, "rejects": []}
        receipt |= {"frames": PART, "rows": PART, "survey": "{}", "run_id": "benchmark"}
        records = clusters.draw(part, PART).astype(np.float16).view(np.uint8)
        write_part(index, [receipt], pa.table(columns, schema=FRAMES), "final", records)

    list(threads.compute(write, parts))


def create(index: Location) -> None:
    """A grown index, whose fit leaves vectors as they are."""
    file = put(index, f"fits/{new_id()}.safetensors", Fit(np.empty((0, WIDTH), np.float32)).dump())
    models = {"enhancer": None, "backbone": "", "algorithm": 1, "centres": 0, "channels": WIDTH}
    models = Models(descriptor=Weights(name="clusters"), local_features=False, **models)
    fit = Fitted(file=file, frames=GROWN, width=WIDTH)
    publish(index, Version(run_id="benchmark", models=models, memory=4 * 10**9, thin=False, fit=fit))


def _batches(index: Location) -> list[Batch]:
    return [Batch.of(index, segment) for segment in latest(index).segments]


def _per_query(search: object, queries: np.ndarray) -> tuple[list, float]:
    started = time.perf_counter()
    return [search(query) for query in queries], 1000 * (time.perf_counter() - started) / len(queries)


def publish_stage(folder: Path) -> dict:
    started = time.perf_counter()
    with Threads(usable_cores()) as threads:
        version = Reviser(locate(folder / "index"), "benchmark", threads).revise()
    return {"seconds": time.perf_counter() - started, "cpu": time.process_time(), "recorded": version.quantiser.recall}


def search_stage(folder: Path) -> dict:
    started, index = time.perf_counter(), locate(folder / "index")
    searcher, (queries, bars) = Searcher(index, latest(index)), np.load(folder / "truth.npz").values()
    opened = time.perf_counter() - started

    def search(query: np.ndarray) -> np.ndarray:
        found = searcher.search(query, TOP)
        assert all(searcher.segments[s].details(r) for s, r in zip(found.segments, found.rows, strict=True))
        return found.similarities

    found, milliseconds = _per_query(search, queries)
    return {"opened": opened, "milliseconds": milliseconds, "recall": (np.array(found) >= bars).mean()}


def stock_stage(folder: Path) -> dict:
    """Fast-scan PQ of 256 bytes a vector. It reads its vectors from our Parquet files."""
    index, (queries, bars) = locate(folder / "index"), np.load(folder / "truth.npz").values()
    batches, started = _batches(index), time.perf_counter()
    lists = latest(index).quantiser.lists // 4
    stock = faiss.index_factory(WIDTH, f"IVF{lists},PQ512x4fsr")
    stock.train(np.concatenate([c.descriptors(Converter(None)) for c in sample(batches, 40 * lists)], dtype=np.float32))
    for batch in batches:
        chunks = batch.chunks()
        for start in range(0, len(chunks), 16):
            stock.add(np.concatenate([c.descriptors(Converter(None)) for c in chunks[start : start + 16]], dtype="f4"))
    results = {"name": f"IVF{lists},PQ512x4fsr", "seconds": time.perf_counter() - started, "cpu": time.process_time()}
    results["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    readers = Searcher(index, latest(index)).segments
    starts = np.cumsum([0, *(reader.segment.rows for reader in readers)])
    for stock.nprobe in (4, 32):
        found, milliseconds = _per_query(lambda query: stock.search(query[None], TOP)[1][0], queries)
        right = 0
        for query, rows, bar in zip(queries, found, bars, strict=True):
            for number, segment in zip(rows, np.searchsorted(starts, rows, "right") - 1, strict=True):
                right += int(readers[segment].similarities(query, np.array([number - starts[segment]]))[0] >= bar[0])
        results[str(stock.nprobe)] = milliseconds, right / (TOP * len(queries))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=5_000_000, help="they take 4 KB of disk each while building")
    parser.add_argument("--no-stock", action="store_true")
    parser.add_argument("--stage", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.stage:
        stage = {"publish": publish_stage, "search": search_stage, "stock": stock_stage}[options.stage[0]]
        return print(json.dumps(stage(Path(options.stage[1]))))
    with tempfile.TemporaryDirectory() as name, Threads(usable_cores()) as threads:
        os.environ["TAPETUM_CACHE"] = f"{name}/cache"
        index, clusters, parts = locate(f"{name}/index"), Clusters(options.vectors), -(-options.vectors // PART)
        create(index)
        row("step", "seconds", "CPU seconds", "MB", "ms a query", "recall@10")
        for step, some in (("build", range(parts)), ("append 1%", range(parts, parts + parts // 100))):
            describe(index, clusters, some, threads)
            done = timed(__spec__.name, "--stage", "publish", name)
            row(
                step,
                done.printed["seconds"],
                done.printed["cpu"],
                done.megabytes,
                "",
                f"{done.printed['recorded']:.3f} recorded",
            )
        queries = clusters.draw(10**9, QUERIES)
        np.savez(
            f"{name}/truth.npz", queries, exact_similarities(_batches(index), queries, TOP, threads)[:, -1:] - 1e-6
        )
        for step in ("open and search", "again"):
            done = timed(__spec__.name, "--stage", "search", name)
            row(
                step,
                done.printed["opened"],
                "",
                done.megabytes,
                done.printed["milliseconds"],
                f"{done.printed['recall']:.3f}",
            )
        print(latest(index).quantiser, len(latest(index).segments), "segments", flush=True)
        if not options.no_stock:
            stock = timed(__spec__.name, "--stage", "stock", name).printed
            for probes in ("4", "32"):
                label = f"{stock['name']}, {probes} probes"
                row(
                    label,
                    stock["seconds"],
                    stock["cpu"],
                    stock["megabytes"],
                    stock[probes][0],
                    f"{stock[probes][1]:.3f}",
                )


if __name__ == "__main__":
    main()
