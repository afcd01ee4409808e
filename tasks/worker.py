"""The shard worker: read, decode, treat, encode and write, all overlapping. It needs neither Ray nor Prefect."""

import os
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import cv2
import numpy as np

from ..ops.describe.models import Description
from ..ops.describe.shrink import shrink
from ..ops.describe.thinning import Thinner, glimpse
from ..ops.enhance.exposure import FRAMES, is_blank
from ..ops.errors import BadFrameError
from ..ops.metrics.samples import Sampler, brightness
from ..ops.options import Denoise
from ..ops.sensor.stream import ClueReader
from ..ops.sinks.sink import Item, Part
from ..ops.sources.recording import Packet
from ..ops.threads import Threads
from ..ops.treatment import Engine, Subject, Treatment
from .commit import Commit
from .shard import Shard, ShardResult
from .window import Surrounded, Window

_MOST_IN_BATCH, _MOST_BATCH_BYTES = 256, 64 << 20


@dataclass(frozen=True)
class Workload:
    """The models that a worker loads. With both, a frame is decoded once for the two."""

    treatment: Treatment | None = None
    description: Description | None = None


class ShardWorker:
    """Owns `cores` cores and its models. Running two shards at once hides the pauses between them."""

    def __init__(self, workload: Workload, cores: int, *, device: str, frames: int) -> None:
        cv2.setNumThreads(0)
        # Frames side by side scale better than threads within one, so a frame gets spare cores only.
        spare = max(1, cores // max(1, frames))
        self.engine = workload.treatment.load(device, threads=spare, frames=frames) if workload.treatment else None
        self.treatment = workload.treatment
        self.denoise: Denoise = workload.treatment.denoise if workload.treatment else "off"
        self.describer = workload.description and workload.description.load(device, threads=spare)
        self.device = next((model.device for model in (self.describer, self.engine) if model), "cpu")
        self.threads = Threads(cores)
        self.stopping = threading.Event()
        self.passes: set[_Pass] = set()

    def run(self, shard: Shard) -> ShardResult:
        work = _Pass(self, shard)
        self.passes.add(work)
        try:
            return work.run()
        finally:
            self.passes.discard(work)

    def progress(self) -> int:
        """Frames done in the shards now running."""
        return sum(work.done for work in list(self.passes))

    def describe(self) -> dict[str, Any]:
        return {"host": socket.gethostname(), "pid": os.getpid(), "device": self.device, "cores": self.threads.cores}

    def close(self) -> None:
        self.stopping.set()
        self.threads.__exit__()


class _Pass:
    """One shard's trip through a worker."""

    def __init__(self, worker: ShardWorker, shard: Shard) -> None:
        self._worker, self._shard = worker, shard
        self._engine = worker.engine if shard.deliveries else None
        self._describer = worker.describer if shard.part else None
        self._window, self._sampler = Window(shard.neighbours, worker.denoise), Sampler(shard.watched)
        self._spots, self._runs = (shard.part.spots, shard.part.runs) if shard.part else ({}, {})
        self._thinner = Thinner(self._runs)
        self._clues = ClueReader(shard.reader, shard.spread)
        self._depth_frames = {depth.name: depth for depth in shard.depths.values()}
        self._depths: dict[str, np.ndarray] = {}
        self._sums: Counter[str] = Counter()
        self._summing = threading.Lock()
        self.done = 0

    def run(self) -> ShardResult:
        shard, threads = self._shard, self._worker.threads
        commits = [Commit(delivery.target, threads) for delivery in shard.deliveries]
        self._read_context()
        with ExitStack() as stack:
            parts = [
                stack.enter_context(delivery.writer.open(delivery.outputs, shard.reader, commit, threads))
                for delivery, commit in zip(shard.deliveries, commits, strict=True)
            ]
            if shard.part:
                parts.append(stack.enter_context(shard.part.open(shard.blocks)))
            decoded = threads.compute(self._decode, shard.reader.read(shard.blocks, threads))
            batches = self._batches(self._prepared(self._settled(decoded)))
            on_gpu = self._worker.device == "cuda"
            treated = threads.wait(self._treat, batches, 2) if on_gpu else threads.compute(self._treat, batches)
            for item, rendered in threads.compute(partial(self._render, parts), chain.from_iterable(treated)):
                if self._worker.stopping.is_set():
                    raise CancelledError
                with self._timed("write"):
                    for part, data in zip(parts, rendered, strict=True):
                        part.add(item, data)
                self.done += item.chosen
        with self._timed("write"):
            records = [record for commit in commits for record in commit.close()]
        return ShardResult(records, self.done, dict(self._sums), self._sampler.samples())

    def _add(self, sums: dict[str, float]) -> None:
        with self._summing:
            self._sums.update(sums)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._add({f"seconds.{stage}": time.perf_counter() - started})

    def _read_context(self) -> None:
        shard, threads = self._shard, self._worker.threads
        wanted = {frame for frames in shard.neighbours.values() for frame in frames}
        wanted_names = self._runs.keys() | self._depth_frames.keys()
        packets = shard.reader.read(shard.context, threads)
        packets = (p for p in packets if p.frame and (p.frame in wanted or p.frame.name in wanted_names))
        for item in threads.compute(self._decode_context, packets):
            self._note(item)

    def _decode_context(self, packet: Packet) -> Item:
        if packet.frame and (depth := self._depth_frames.get(packet.frame.name)):
            with suppress(BadFrameError):  # its camera's frames then go without
                self._depths[depth.name] = depth.small(self._shard.reader.decode(packet).pixels)
        return self._decode(packet)

    def _note(self, item: Item) -> None:
        if item.packet.frame is not None:
            self._window.note(item.packet.frame, item)
            if item.glimpse is not None:
                self._thinner.note(item.packet.frame.name, item.glimpse)

    def _decode(self, packet: Packet) -> Item:
        item = Item(packet, packet.frame is not None and packet.frame.stream in self._shard.chosen)
        if packet.frame and item.chosen:
            with self._timed("decode"):
                try:
                    item.picture = self._shard.reader.decode(packet)
                except BadFrameError as error:
                    item.problem = str(error)
                    return item
                if self._engine and (treatment := self._worker.treatment):
                    item.developed = treatment.develop(item.picture, partial(self._clues, packet.frame.stream))
                if packet.frame.name in self._spots:
                    item.small = shrink(item.picture.pixels)
                if packet.frame.name in self._runs:
                    item.glimpse = glimpse(item.picture.pixels)
                if not self._engine:  # a batch of whole frames would only take up memory
                    item.picture = None
        return item

    def _settled(self, items: Iterable[Item]) -> Iterator[Surrounded]:
        """Hold each frame back until its neighbours have been measured."""
        held: deque[Item] = deque()
        for item in items:
            self._note(item)
            if item.packet.frame and item.glimpse is not None and not self._thinner.keeps(item.packet.frame.name):
                item.small = None
            held.append(item)
            while held and self._window.is_ready(held[0]):
                yield self._window.surround(held.popleft())
        yield from map(self._window.surround, held)

    def _prepared(self, settled: Iterator[Surrounded]) -> Iterator[Item]:
        def prepare(surrounded: Surrounded) -> Item:
            with self._timed("temporal"):
                return surrounded.prepared()

        merging = self._shard.neighbours and self._worker.denoise != "off"
        return self._worker.threads.compute(prepare, settled) if merging else map(Surrounded.prepared, settled)

    def _batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        batch: list[Item] = []
        engine, describer, block, pixels, held = self._engine, self._describer, None, 0, 0
        most = describer.batch_frames if describer else _MOST_IN_BATCH
        for item in items:
            if item.packet.block is not block:  # what lies between frames may be far larger than they are
                block, held = item.packet.block, held + item.packet.block.size
            batch.append(item)
            area = item.picture.pixels.shape[0] * item.picture.pixels.shape[1] if item.picture else 0
            pixels += area
            if (engine and pixels + area > engine.batch_pixels) or len(batch) == most or held > _MOST_BATCH_BYTES:
                yield batch
                batch, pixels, held = [], 0, 0
        if batch:
            yield batch

    def _treat(self, batch: list[Item]) -> list[Item]:
        if engine := self._engine:
            self._enhance(engine, batch)
        if describer := self._describer:
            with self._timed("describe"):
                pairs = [(item, item.small) for item in batch if item.small is not None]
                for (item, _), described in zip(pairs, describer([small for _, small in pairs]), strict=True):
                    item.small, item.described = None, described
            ours = [item for item in batch if item.packet.frame and item.packet.frame.name in self._spots]
            self._add({"indexed": sum(not item.problem for item in ours), "described": len(pairs)})
        return batch

    def _enhance(self, engine: Engine, batch: list[Item]) -> None:
        with self._timed("model"):
            pairs = [(item, self._with_depth(item, item.subject)) for item in batch if item.subject]
            results = engine([subject for _, subject in pairs])
        for (item, subject), pixels in zip(pairs, results, strict=True):
            assert item.developed is not None and item.packet.frame is not None
            original = item.developed.pixels
            if pixels is not None and pixels.dtype != original.dtype:
                pixels = cv2.convertScaleAbs(pixels, alpha=1 / 257)  # frames are merged in 16 bits
            item.subject, item.pixels = None, item.developed.finished(pixels)
            result = original if pixels is None else pixels
            self._sampler.note(item.packet.frame, original, result)
            counts = {
                "treated": 1,
                "unchanged": item.pixels is None and not is_blank(subject.exposure),
                "blank": pixels is None and is_blank(subject.exposure),
                "merged": pixels is not None and subject.exposure[FRAMES] > 1.5,
                "before": brightness(original),
                "after": brightness(result),
            }
            self._add({name: float(count) for name, count in counts.items()} | item.developed.findings())

    def _with_depth(self, item: Item, subject: Subject) -> Subject:
        depth = self._shard.depths.get(item.packet.frame.name) if item.packet.frame else None
        return subject._replace(depth=self._depths.get(depth.name)) if depth else subject

    def _render(self, parts: list[Part], item: Item) -> tuple[Item, list[Any]]:
        with self._timed("encode"):
            try:
                return item, [part.render(item) for part in parts]
            except BadFrameError as error:
                item.problem = str(error)
                return item, [None] * len(parts)
