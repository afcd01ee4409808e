"""Making an index's next version: taking in pending parts, dropping inputs, merging and refitting."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import MissingFileError, TapetumError
from ..storage import Location
from ..threads import Threads
from .admission import admit
from .batches import Batch, Converter, RowChunk, sample
from .files import get, new_id, put
from .quantiser import Quantiser, dimensions_for, library, lists_for, sample_size
from .refit import GROWTH, is_outgrown, refit
from .segments import write_receipts, write_search, write_segment
from .tuning import tuned
from .versions import Fitted, Quantised, Segment, Version, latest, publish

SEGMENT_ROWS = 1 << 19  # or a sixteenth of a larger index, up to 16 times this
_SMALL_SEGMENTS = 8  # that may stand before they are merged
_TRIES = 100


def under(files: pa.ChunkedArray, places: Sequence[str]) -> np.ndarray:
    """Which of these addresses are one of the places, or lie below one."""
    found = np.zeros(len(files), bool)
    for place in places:
        found |= pc.or_(pc.equal(files, place), pc.starts_with(files, place.rstrip("/") + "/")).to_numpy()  # pyright: ignore
    return found


def _origin(part: Batch) -> tuple[str, int]:
    return part.receipts["file"][0].as_py(), part.receipts["blocks"][0][0].as_py()


def _grouped(batches: Sequence[Batch], most: int, cores: int) -> list[list[Batch]]:
    """Runs of about equal size; at least one a core, if there is enough to share."""
    total = sum(batch.rows for batch in batches)
    count = max(1, -(-total // most), min(cores, total // (most // 2)))
    groups: list[list[Batch]] = [[] for _ in range(count)]
    before = 0
    for batch in batches:
        groups[min(count - 1, before * count // max(1, total))].append(batch)
        before += batch.rows
    return [group for group in groups if group]


@dataclass
class Reviser:
    """Any number may work on one index. The loser of a race starts again, and reuses the segments that it wrote."""

    index: Location
    run_id: str
    threads: Threads
    device: str = "auto"
    on_stage: Callable[[str], None] = lambda _stage: None
    settings: dict[str, Any] = field(default_factory=dict)  # fields of the version to change
    _written: dict[Any, Segment] = field(default_factory=dict)

    def revise(self, *, drop: Sequence[str] = (), drop_files: Sequence[str] = (), compact: bool = False) -> Version:
        """Publish what is pending, less `drop_files` and the inputs at or below `drop`. Returns the latest version."""
        for attempt in range(_TRIES):
            base, pending = latest(self.index), Batch.pending(self.index)
            try:
                list(self.threads.wait(lambda batch: batch.receipts, pending))
                draft = self._draft(base.model_copy(update=self.settings), pending, drop, drop_files, compact)
            except MissingFileError:  # another builder may have published these parts, and cleared them away
                left = {batch.receipts_name for batch in Batch.pending(self.index)}
                if any(batch.receipts_name not in left for batch in pending) or latest(self.index) != base:
                    continue
                raise
            numbered = draft.model_copy(update={"number": base.number + 1, "run_id": self.run_id})
            if version := base if draft == base else publish(self.index, numbered):
                list(self.threads.wait(self._clear, pending))
                return version
            time.sleep(np.random.default_rng().uniform(0, 0.05 * attempt))
        raise TapetumError(f"{self.index}: other builders published first {_TRIES} times; run again when fewer are")

    def _clear(self, batch: Batch) -> None:
        for name in (batch.receipts_name, batch.frames_name, batch.frames_name.replace(".parquet", ".final")):
            (self.index / name).delete()

    def _draft(
        self, base: Version, pending: list[Batch], drop: Sequence[str], drop_files: Sequence[str], compact: bool
    ) -> Version:
        published = [Batch.of(self.index, segment) for segment in base.segments]
        admit(published, pending, self.run_id)
        for batch in [*published, *pending] if drop or drop_files else []:
            named = pc.is_in(batch.receipts["file"], pa.array(drop_files, pa.string())).to_numpy()  # pyright: ignore
            batch.kill(named | under(batch.receipts["file"], drop))
        published = [batch for batch in published if not batch.changed or batch.live.any()]
        # In the inputs' order, not the order in which workers happened to finish: a fit samples its frames by position.
        pending = sorted((batch for batch in pending if batch.live.any()), key=_origin)
        rows = sum(batch.rows for batch in published + pending)
        most = int(np.clip(rows // 16, SEGMENT_ROWS, 16 * SEGMENT_ROWS))

        draft, convert = self._fitted(base, published + pending, rows)
        draft, quantiser = self._quantised(draft, published + pending, rows, convert)
        requantised = (draft.quantiser and draft.quantiser.file) != (base.quantiser and base.quantiser.file)
        small = [batch for batch in published if batch.rows < most // (2 if compact else 8)]
        merged = small if len(small) + bool(pending) > (1 if compact else _SMALL_SEGMENTS) else []
        holed = [batch for batch in published if batch.segment and batch.rows < batch.segment.rows]
        rewritten = {*(published if convert.refitted else merged), *(holed if compact or requantised else ())}
        groups = _grouped([batch for batch in published if batch in rewritten] + pending, most, self.threads.cores)
        kept = [batch for batch in published if batch not in rewritten]
        spare = max(1, self.threads.cores // max(1, len(groups) + requantised * len(kept)))

        def keep(batch: Batch) -> Segment:
            assert batch.segment is not None
            library.omp_set_num_threads(spare)
            changes: dict[str, Any] = {}
            if batch.changed:
                changes |= {"receipts": write_receipts(self.index, batch.whole_receipts()), "live": batch.rows}
            if requantised:
                descriptors = (chunk.descriptors(convert) for chunk in batch.chunks())
                changes["search"] = write_search(self.index, descriptors, quantiser)
            return batch.segment.model_copy(update=changes)

        def write(group: list[Batch]) -> Segment:
            library.omp_set_num_threads(spare)
            inputs = tuple((batch.receipts_name, batch.live.tobytes()) for batch in group)
            if (key := (draft.fit, draft.quantiser and draft.quantiser.file, inputs)) not in self._written:
                self._written[key] = write_segment(self.index, group, convert, quantiser)
            return self._written[key]

        self.on_stage("writing segments")
        segments = (*self.threads.compute(keep, kept), *self.threads.compute(write, groups))
        generation = base.generation + (convert.refitted or requantised)
        draft = draft.model_copy(update={"segments": segments, "generation": generation})
        if draft.quantiser and (rows > 1.25 * draft.quantiser.recall_frames or (compact and draft != base)):
            self.on_stage("measuring recall")
            draft = draft.model_copy(update={"quantiser": tuned(self.index, draft, self.threads)})
        return draft

    def _fitted(self, base: Version, batches: list[Batch], rows: int) -> tuple[Version, Converter]:
        fit = base.load_fit(self.index)
        if not is_outgrown(base, rows):
            return base, Converter(fit)
        self.on_stage("fitting")
        fit = refit(base, fit, batches, rows)
        fitted = Fitted(file=put(self.index, f"fits/{new_id()}.safetensors", fit.dump()), frames=rows, width=fit.width)
        return base.model_copy(update={"fit": fitted, "quantiser": None}), Converter(fit, refitted=True)

    def _quantised(
        self, draft: Version, batches: list[Batch], rows: int, convert: Converter
    ) -> tuple[Version, Quantiser | None]:
        old = draft.quantiser
        projected = draft.fit is not None and draft.form != "tokens"
        dimensions = dimensions_for(rows, draft.fit.width, draft.memory) if draft.fit and projected else None
        if dimensions is None:
            return draft.model_copy(update={"quantiser": None}), None
        if old and old.dimensions == dimensions and old.frames / GROWTH < rows < old.frames * GROWTH:
            return draft, Quantiser.load(get(self.index, old.file), self.device)
        self.on_stage("training the quantiser")

        def read(chunk: RowChunk) -> np.ndarray:
            return chunk.descriptors(convert)

        vectors = np.concatenate(list(self.threads.compute(read, sample(batches, sample_size(rows)))))
        quantiser = Quantiser.train(vectors, lists_for(rows), dimensions, self.device)
        file = put(self.index, f"fits/{new_id()}.quantiser", quantiser.dump())
        quantised = Quantised(file=file, frames=rows, lists=lists_for(rows), dimensions=dimensions)
        return draft.model_copy(update={"quantiser": quantised}), quantiser
