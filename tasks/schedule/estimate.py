"""How long a schedule's pending logs will take, and how much they will write."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...catalog.logbook import MADE
from ...ops.describe.backbone import find_backbone
from ...ops.describe.models import Description
from ...ops.describe.shrink import shrink
from ...ops.enhance.exposure import measure
from ...ops.errors import BadFrameError, InputError
from ...ops.options import ViewOptions
from ...ops.sources.recording import Survey
from ...ops.threads import Threads
from ...ops.treatment import Subject
from ..pipeline import survey_recording
from ..stages.index import index_bytes
from ..stages.slam import find_sequence
from .agenda import PendingLog
from .schedule import Schedule

_RECENT = 200  # outcomes of a stage
_REHEARSED = 3  # frames, after one to warm up
_MOST_BYTES = 4 << 30  # of a log that is opened just for an estimate


class Rate(NamedTuple):
    """For each byte of a log."""

    seconds: float
    bytes: float


@dataclass(frozen=True)
class CostEstimate:
    """The time and bytes that one log is expected to take."""

    log: str
    why: dict[str, str]  # by stage
    bytes_read: int
    bytes_written: int | None
    seconds: float | None


def _from_history(schedule: Schedule, stage: str) -> Rate | None:
    outcomes = schedule.logbook.latest.values()
    past = [one for one in outcomes if one.stage == stage and one.status in MADE and one.written][-_RECENT:]
    if not (read := sum(one.bytes_read for one in past)):
        return None
    pace = sum(one.seconds for one in past) / sum(one.written for one in past)
    return Rate(pace * sum(one.frames for one in past) / read, sum(one.bytes_written for one in past) / read)


def _seconds_a_frame(
    schedule: Schedule, stage: str, survey: Survey, chosen: set[str], threads: Threads
) -> float | None:
    """On one core of this machine."""
    if (index := schedule.recipe.index) and schedule.config.index and stage == "index":
        models = (
            schedule.pinned_weights.descriptor(index.descriptor),
            index.model and schedule.pinned_weights.enhancer(index.model),
        )
        describer = Description(*models, find_backbone(schedule.config.index.backbone)).load("cpu", threads=1)
        engine = None
    else:
        describer, engine = None, schedule.enhancer and schedule.enhancer.load("cpu", threads=1, frames=1)
    times = []
    for packet in list(survey.sample(sorted(chosen), _REHEARSED + 1, threads)):
        started = time.perf_counter()
        try:
            picture = survey.reader.decode(packet)
        except BadFrameError:
            continue
        if describer:
            describer([shrink(picture.pixels)])
        elif engine and (pixels := engine([Subject("", picture.pixels, measure(picture.pixels))])[0]) is not None:
            picture.encode(pixels, lossless=False)
        times.append(time.perf_counter() - started)
    return sum(times[1:] or times) / len(times[1:] or times) if times else None


def _rehearsed(schedule: Schedule, stages: list[str], due: PendingLog, threads: Threads) -> dict[str, Rate]:
    recording, size, rates = due.log.recording, max(1, due.log.size), {}
    survey, chosen, _ = survey_recording(recording, schedule.config.topics, True, {}, threads)
    frames = sum(len(survey.frames(stream)) for stream in chosen)
    for stage in stages if frames else ():
        if (table := schedule.config.slam) and stage.startswith("slam"):  # engines run in about real time
            sequence = find_sequence(table.part(ViewOptions), recording, survey, chosen, threads)
            span = 0 if isinstance(sequence, str) else float(sequence.frames[-1] - sequence.frames[0])
            rates[stage] = Rate(span * table.repeats / max(1, threads.cores // 2) / size, 0)
        elif each := _seconds_a_frame(schedule, stage, survey, chosen, threads):
            local = schedule.recipe.index is not None and schedule.recipe.index.local_features
            written = size if stage == "enhance" else index_bytes(frames, local_features=local)
            rates[stage] = Rate(each * frames / threads.cores / size, written / size)
    return rates


def estimate(schedule: Schedule, pending: Sequence[PendingLog], threads: Threads) -> tuple[list[CostEstimate], str]:
    """Also says what the figures rest on: earlier runs, or else a few frames of one log, on this machine's cores."""
    stages = [stage for stage in schedule.versions if any(stage in due.why for due in pending)]
    rates = {stage: rate for stage in stages if (rate := _from_history(schedule, stage))}
    basis = ["earlier runs"] if rates else []
    by_size = sorted((due for due in pending if due.log.size <= _MOST_BYTES), key=lambda due: due.log.size)
    for due in [*by_size[len(by_size) // 2 :], *reversed(by_size[: len(by_size) // 2])][:5]:
        if not (unknown := [stage for stage in stages if stage not in rates]):
            break
        try:
            rates |= (found := _rehearsed(schedule, unknown, due, threads))
            basis += [f"a few frames of {due.log.name} on this machine's CPU"] if found else []
        except InputError:
            continue
    estimates = []
    for due in pending:
        size, own = due.log.size, [rates[stage] for stage in due.why if stage in rates]
        known = len(own) == len(due.why)
        written, seconds = round(size * sum(r.bytes for r in own)), size * sum(r.seconds for r in own)
        estimates.append(CostEstimate(due.log.name, due.why, size, *((written, seconds) if known else (None, None))))
    return estimates, " and ".join(basis) or "nothing"
