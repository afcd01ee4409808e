"""Indexes of made-up tokens, which need no backbone."""

import numpy as np
import pyarrow as pa
import torch

from tapetum.ops.describe.adapter import unweighted
from tapetum.ops.describe.forms import pack_tokens
from tapetum.ops.index.batches import Converter
from tapetum.ops.index.parts import FRAMES, write_part
from tapetum.ops.index.revision import Reviser
from tapetum.ops.index.search import Searcher
from tapetum.ops.index.versions import Models, Version, Weights, latest, publish
from tapetum.ops.threads import Threads


def create(index, *, centres=0, channels=64, memory=4 * 10**9):
    models = Models(
        descriptor=Weights(name="made-up"),
        enhancer=None,
        backbone="none",
        algorithm=1,
        centres=centres,
        channels=channels,
        local_features=False,
    )
    publish(index, Version(run_id="test", models=models, memory=memory, thin=False))
    return index


def tokens(index, log, count, noise=0.0):
    """A log's frames come in runs of 50 that are alike. With `noise`, other views of the same frames."""
    models, rng = latest(index).models, np.random.default_rng(log)
    shape = (12 if models.centres else 1, models.channels)
    scenes = rng.standard_normal((1000, *shape), np.float32)[np.arange(count) // 50]
    values = scenes + 0.6 * rng.standard_normal((count, *shape), np.float32)
    values += noise * np.random.default_rng(0).standard_normal(values.shape, np.float32)
    return pack_tokens(unweighted(torch.from_numpy(values))).numpy()


def descriptors(index, log, count, noise=0.0):
    convert = Converter(latest(index).load_fit(index))
    return convert(tokens(index, log, count, noise), "tokens", "final").view(np.float16).astype(np.float32)


def describe(index, log, count, *, start=0, version="1"):
    """What a worker would leave for frames `start` to `count` of a log."""
    current, file, numbers = latest(index), f"/logs/{log}.bag", list(range(start, count))
    records = Converter(current.load_fit(index))(tokens(index, log, count)[start:], "tokens", current.form)
    same = {"source": file, "stream": "camera", "pose": None, "file": file, "traversal": file}
    columns = {name: [value] * len(numbers) for name, value in same.items()}
    columns |= {"name": [f"{log}/{n}" for n in numbers], "time": [n * 10**9 for n in numbers], "number": numbers}
    receipt = {"file": file, "size": 1, "version": version, "stream": "camera", "blocks": numbers, "rejects": []}
    receipt |= {"frames": len(numbers), "rows": len(numbers), "survey": "{}", "run_id": "test"}
    write_part(index, [receipt], pa.table(columns, schema=FRAMES), current.form, records)


def revise(index, settings=None, **options):
    with Threads(2) as threads:
        return Reviser(index, "test", threads, settings=settings or {}).revise(**options)


def append(index, log, count, **options):
    describe(index, log, count, **options)
    return revise(index)


def names(index):
    """Of every live frame, repeats included."""
    readers = Searcher(index, latest(index)).segments
    return sorted(
        n for r in readers for n in (r.frames if r.live is None else r.frames.filter(r.live))["name"].to_pylist()
    )


def expected(**counts):
    return sorted(f"{log[1:]}/{number}" for log, count in counts.items() for number in range(count))


def nearest(searcher, query, top=1, allowed=None):
    found = searcher.search(query, top, allowed)
    return [searcher.segments[s].details(row)["name"] for s, row in zip(found.segments, found.rows, strict=True)]
