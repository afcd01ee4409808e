"""Enhancing and indexing some logs together, decoding each frame once. A log that fails stops no other."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...catalog.logbook import Outcome
from ...ops.index.contents import Contents, tally
from ...ops.index.parts import PartOrder
from ...ops.index.versions import Version
from ...ops.schedule.logs import ACTIVE, Log
from ...ops.sinks.sink import Output, Reject
from ...ops.threads import Threads
from ..dispatch import shard_job
from ..execute import assemble, clear_parts, tidy
from ..index_build import rounds
from ..index_plan import Input, Missing, count, even_sample
from ..pool import SLOWEST, Job
from ..shard import Shard, ShardResult
from ..worker import ShardWorker
from .agenda import Chore, enhanced_witness, index_witness
from .case import Case
from .surveying import survey_log
from .workshop import Workshop, index_bytes


@dataclass(frozen=True)
class _Piece:
    """A shard to be: blocks of a log, the outputs that they make, and their frames to index."""

    case: Case
    blocks: Sequence[int]
    outputs: list[Output] | None
    wanted: Missing
    bare: Callable[[], Shard]  # makes the shard, before anything is added for the index


def _with_threads(work: Callable[[Threads], Any], worker: ShardWorker) -> Any:
    return work(worker.threads)


def _errand(log: Log, work: Callable[[Threads], Any]) -> Job:
    """Work on a whole log, which shows no progress until it ends."""
    return Job(str(log.location), partial(_with_threads, work), log.size / SLOWEST)


class Batch:
    def __init__(self, shop: Workshop, chores: Sequence[Chore]) -> None:
        self._shop, self._schedule, self._crew = shop, shop.schedule, shop.crew
        self.cases = [Case(chore) for chore in chores]
        self.rejects: list[Reject] = []
        self._done = self._total = 0

    @property
    def _live(self) -> list[Case]:
        return [case for case in self.cases if not case.ending]

    def _result(self, case: Case, outcome: Future[Any]) -> Any:
        if (error := outcome.exception()) is None:
            return None if case.ending else outcome.result()
        case.fail(error, self._schedule)
        self._crew.drop(lambda tag: tag[0] is case)
        return None

    def _survey(self) -> None:
        def job(chore: Chore) -> Job:
            return _errand(chore.log, partial(survey_log, chore.log, self._schedule.config, list(chore.why)))

        ended: list[Case] = []
        jobs = (((case, None), job(case.chore)) for case in self.cases)
        for (case, _), outcome in self._crew.run(
            jobs, lambda: self._shop.progress("surveying", len(ended), len(self.cases))
        ):
            ended.append(case)
            case.surveyed = self._result(case, outcome)
            if case.surveyed:
                self._plan(case)

    def _plan(self, case: Case) -> None:
        found, chore, shop = case.surveyed, case.chore, self._shop
        assert found is not None
        if found.flaw and chore.young:
            case.ending = "uploading", found.flaw
        elif not found.chosen:
            cameras = ", ".join(sorted(name for name, stream in found.survey.streams.items() if stream.camera))
            case.ending = "skipped", f"it has none of the topics, only {cameras}" if cameras else "it has no camera"
        if case.ending:
            return
        if "enhance" in chore.why:
            case.plan = shop.planner.plan_surveyed(chore.log.recording, found.survey, found.chosen, shop.target)
            if stranger := next((name for name in case.plan.outputs if name in shop.strangers), None):
                where = shop.target.destination / stranger
                case.ending = "set aside", f"{where}: not as Tapetum wrote it; move it, then pass --retry"
                return
            case.cuts = [cut for work in case.plan.work for cut in work.cuts]
            case.unfinished = len(case.cuts)
        if "index" in chore.why:
            case.input = Input(chore.log.recording, found.chosen, found.survey.damage, found.survey, found.spots)

    def _pieces(self, case: Case, wanted: Missing, *, enhancing: bool) -> Iterator[_Piece]:
        rest = dict(wanted)
        for blocks, outputs in case.cuts if enhancing and case.plan else ():
            bare = partial(case.plan.work[0].shard, blocks, outputs, self._shop.target)  # pyright: ignore
            yield _Piece(case, blocks, outputs, {block: rest.pop(block) for block in blocks if block in rest}, bare)
        if case.input and rest:
            stint = case.input.stint(rest, self._schedule.settings)
            for blocks in stint.cuts:
                own = {block: rest[block] for block in blocks}
                yield _Piece(case, blocks, None, own, partial(stint.sharding.shard, blocks, []))

    def _round(self, version: Version | None, room: int | None, contents: Contents | None) -> list[_Piece]:
        """A young index takes an even sample first, since its fits are made on the frames that it has.

        The first, on which the VLAD centres are fitted, is of single blocks. Only those frames are decoded twice.
        """
        cases = self._live
        missing = [case.input.missing(contents) if case.input and contents else {} for case in cases]
        seeding = version is not None and version.form == "tokens"
        wanted = even_sample(missing, room) if seeding else missing
        enhancing = count(wanted) == count(missing)
        pairs = zip(cases, wanted, strict=True)
        pieces = [piece for case, own in pairs for piece in self._pieces(case, own, enhancing=enhancing)]
        if not seeding and room and count(missing) > 1.25 * room:
            return [piece for piece in pieces if piece.wanted][:: -(-count(missing) // room)]
        return pieces

    def _jobs(self, pieces: list[_Piece], version: Version | None) -> Iterator[tuple[Any, Job]]:
        for piece in pieces:
            if not piece.case.ending:
                shard = piece.bare()
                if version and piece.case.input:
                    order = PartOrder(self._schedule.folder("index"), self._shop.run.id, version.form)
                    shard = piece.case.input.indexed(shard, piece.blocks, piece.wanted, order, thin=version.thin)
                job = shard_job(shard)
                yield (piece.case, piece), replace(job, subject=str(self._schedule.source / job.subject))

    def _finalise(self, case: Case) -> None:
        if case.plan and (work := next(iter(case.plan.work), None)) and work.finals:
            arguments = work.sink, work.survey, work.finals, case.plan.target, case.plan.records
            self._crew.add((case, None), _errand(case.chore.log, partial(assemble, *arguments)))

    def _work(self, pieces: list[_Piece], version: Version | None) -> None:
        def tick() -> None:
            self._shop.progress("frames", min(self._total, self._done + self._crew.pool.progress()), self._total)

        for (case, piece), outcome in self._crew.run(self._jobs(pieces, version), tick):
            if (result := self._result(case, outcome)) is None:
                continue
            if not isinstance(result, ShardResult):
                case.plan.note(result)
                clear_parts(
                    (one.name for one in case.plan.work[0].finals if one.parts), case.plan.target, self._shop.threads
                )
                continue
            self._shop.execution.add(result)
            case.sums.update(result.sums)
            self._done += result.frames
            if piece.outputs is not None:
                case.plan.note(result.records)
                case.unfinished -= 1
                if not case.unfinished:
                    self._finalise(case)
        sent = {id(piece.blocks) for piece in pieces}
        for case in self.cases:
            case.cuts = [cut for cut in case.cuts if id(cut[0]) not in sent]

    def _index(self) -> Contents:
        """Enhances as well, since the two share their shards."""
        shop = self._shop
        to_come = rounds(shop.reviser, [case.input for case in self.cases if case.input])
        while True:
            version, contents, room, published = next(to_come)
            if not (pieces := self._round(version, room, contents)) and published:
                break
            shop.equip(version)
            self._work(pieces, version)
        # A bag that was salvaged while it was open, and has since been closed, would be in the index twice.
        names = [case.chore.log.name + ACTIVE for case in self._live if case.input]
        if stale := [
            str(self._schedule.source / name) for name in names if self._schedule.logbook.was_made(name, "index")
        ]:
            shop.reviser.revise(drop=stale)
        return contents

    def run(self) -> list[Outcome]:
        """The outcomes of enhancing and indexing, and of every stage of a log that went no further."""
        started, contents = time.monotonic(), None
        self._survey()
        self._total = sum(case.surveyed.frames for case in self._live if case.surveyed and (case.cuts or case.input))
        for case in self._live:
            if not case.cuts:
                self._finalise(case)
        if any(case.input for case in self._live):
            contents = self._index()
        self._work(self._round(None, None, None), None)
        if plans := [case.plan for case in self._live if case.plan]:
            tidy(self._shop.target, [name for plan in plans for name in plan.outputs], self._shop.threads)
        busy = sum(value for case in self.cases for name, value in case.sums.items() if name.startswith("seconds."))
        pace = (time.monotonic() - started) / (busy or 1)
        birth = contents and index_witness(self._schedule.folder("index"))
        return [outcome for case in self.cases for outcome in self._outcomes(case, contents, birth, pace)]

    def _outcomes(self, case: Case, contents: Contents | None, birth: str | None, pace: float) -> Iterator[Outcome]:
        """`pace` is the seconds on the clock for each that a worker's thread spent."""
        if case.ending:
            yield from case.ended(self._schedule, list(case.chore.why))
            return
        seconds = pace * sum(value for name, value in case.sums.items() if name.startswith("seconds."))
        rejects: list[Reject] = []
        if case.input and contents:
            found = tally(receipts := case.input.receipts(contents))
            found.damage += case.input.damage
            own = pace * case.sums["seconds.describe"] if case.plan else seconds
            size = index_bytes(self._schedule, sum(receipt["rows"] for receipt in receipts))
            figures = {"written": min(found.frames, round(case.sums["indexed"])), "bytes_written": size}
            yield case.tallied(self._schedule, "index", found, seconds=own, witness=birth, **figures)
            seconds, rejects = seconds - own, found.rejects
        if plan := case.plan:
            found = plan.tally()
            sizes = {name: plan.records[name].size for name in plan.outputs if plan.records[name].sha256}
            known = {
                file.name: entry.size
                for file in case.chore.log.recording.files
                if (entry := self._shop.enhanced.get(file.name))
            }
            witness = enhanced_witness(case.chore.log, known | sizes)
            figures = {"written": found.frames - plan.reused, "bytes_written": sum(sizes.values())}
            figures["algorithm"] = min((record.algorithm for record in plan.outdated()), default=plan.target.algorithm)
            yield case.tallied(self._schedule, "enhance", found, seconds=seconds, witness=witness, **figures)
            rejects = [*rejects, *found.rejects]
        self.rejects += dict.fromkeys(rejects)
