"""What a schedule has to do, and why: the logs that exist, less those that the logbook has. No log is opened."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...catalog.logbook import MADE, Outcome
from ...ops.errors import MissingFileError
from ...ops.index.versions import read_version
from ...ops.keys import digest
from ...ops.schedule.logs import Log, find_logs
from ...ops.sources.changes import ACTIVE
from ...ops.storage import Entry, Location
from ...ops.threads import Threads
from .schedule import Schedule


@dataclass(frozen=True)
class PendingLog:
    """A log with stages left to do, and why each is due."""

    log: Log
    why: dict[str, str]  # by stage
    young: bool  # so that a flaw may mean only that its upload is not over

    def outcome(self, schedule: Schedule, stage: str, status: str, **figures: object) -> Outcome:
        log = self.log
        return Outcome(log.name, log.identity, stage, schedule.versions[stage], status, **figures)  # pyright: ignore


@dataclass
class Agenda:
    """A schedule's logs, and which of them are pending."""

    logs: list[Log]
    enhanced: dict[str, Entry]  # the files of the enhanced version, by name
    pending: list[PendingLog] = field(default_factory=list)


def enhanced_witness(log: Log, sizes: Mapping[str, int]) -> str:
    """From the sizes of the outputs, by name. `catalog verify` looks at their contents."""
    return digest([sizes.get(file.name.removesuffix(ACTIVE)) for file in log.recording.files])[:16]


def index_witness(index: Location) -> str | None:
    """Frames that were taken out with `index remove` stay out. An index that was deleted is built again."""
    try:
        return read_version(index, 0).run_id
    except MissingFileError:
        return None


def _why(schedule: Schedule, log: Log, stage: str, witness: str | None, retry: bool) -> str | None:
    if (last := schedule.logbook.latest.get((log.name, schedule.versions[stage]))) is None:
        return "new weights or settings" if schedule.logbook.was_made(log.name, stage) else "new"
    if last.status == "uploading":
        return "it was still being uploaded"
    if last.status == "removed":
        return "its result was removed"
    if last.identity != log.identity:
        return "it has changed"
    if schedule.upgrade and schedule.is_outdated(last):
        return "an earlier algorithm made it"
    if last.status in MADE:
        return None if last.witness == witness else "its result is missing or altered"
    return f"it was {last.status}" if retry else None


def plan_agenda(schedule: Schedule, threads: Threads, *, retry: bool) -> Agenda:
    enhancing, indexing = "enhance" in schedule.versions, "index" in schedule.versions
    listing = threads.waiting.submit(lambda: list(schedule.folder("enhance").walk()) if enhancing else [])
    birth = index_witness(schedule.folder("index")) if indexing else None
    agenda = Agenda(find_logs(schedule.source), {entry.name: entry for entry in listing.result()})
    sizes = {name: entry.size for name, entry in agenda.enhanced.items()}
    settled = time.time() - 60 * schedule.config.run.settle_minutes
    for log in agenda.logs:
        witnesses = {"enhance": enhanced_witness(log, sizes), "index": birth}
        reasons = {stage: _why(schedule, log, stage, witnesses.get(stage), retry) for stage in schedule.versions}
        if why := {stage: reason for stage, reason in reasons.items() if reason}:
            agenda.pending.append(PendingLog(log, why, log.arrived > settled))
    return agenda


def standing(schedule: Schedule, log: Log) -> list[Outcome]:
    """Each stage's last word on a log as it now is."""
    outcomes = (schedule.logbook.latest.get((log.name, version)) for version in schedule.versions.values())
    return [outcome for outcome in outcomes if outcome and outcome.identity == log.identity]


def incompleteness(schedule: Schedule, agenda: Agenda) -> str | None:
    """Why this recipe's versions cannot replace the current ones. They must hold each log that those do and that is
    still in the source, and they must hold something: an empty source is likelier a lost mount than a fleet at rest.
    """
    present, logbook = {log.name for log in agenda.logs}, schedule.logbook
    current = schedule.pointer.recipe.versions if schedule.pointer.recipe else {}
    for stage, version in schedule.recipe.versions.items():
        if not (made := logbook.made(version)):
            return "no log has been done with these settings"
        if lacking := (logbook.made(current.get(stage, "")) & present) - made:
            last = logbook.latest.get((min(lacking), version))
            return f"{min(lacking)} is {last.status if last else 'not done'} with the new settings"
    return None
