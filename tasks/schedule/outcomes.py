"""What a pipeline made of a log, in the terms of a schedule's logbook."""

from ...catalog.logbook import Outcome, Status
from ...ops.errors import AccessError, ChangedError, RecordingError
from ..stage import StageResult, Work
from .agenda import PendingLog
from .schedule import Schedule


class UnfinishedError(RecordingError):
    """A log is flawed, but so new that its upload may not be over."""


class NoCameraError(RecordingError):
    """A log has none of the schedule's cameras."""


def screen(work: Work, log: PendingLog) -> None:
    """Give a surveyed log a fault if it is not to be worked on, or not yet."""
    if (survey := work.survey) is None:
        if log.young and isinstance(work.fault, RecordingError):
            work.fault = UnfinishedError(str(work.fault))
        return
    flaws = [*survey.damage, *(f"{block.file.name} is missing" for block in survey.blocks if not block.file.version)]
    if flaws and log.young:
        work.fault = UnfinishedError(flaws[0])
    elif not work.chosen:
        cameras = ", ".join(sorted(name for name, stream in survey.streams.items() if stream.camera))
        work.fault = NoCameraError(f"it has none of the topics, only {cameras}" if cameras else "it has no camera")


def of_fault(schedule: Schedule, log: PendingLog, stage: str, work: Work) -> Outcome | None:
    """None if the fault was not the log's: the next run then finds it still to do."""
    if isinstance(work.fault, AccessError):
        return None
    statuses: dict[type, Status] = {UnfinishedError: "uploading", ChangedError: "uploading", NoCameraError: "skipped"}
    return log.outcome(schedule, stage, statuses.get(type(work.fault), "set aside"), reason=str(work.fault))


def of_result(schedule: Schedule, log: PendingLog, stage: str, result: StageResult, **figures: object) -> Outcome:
    if result.skipped:
        return log.outcome(schedule, stage, "skipped", reason=result.skipped)
    tally = result.tally
    frames, reason = tally.frames + len(tally.rejects), next(iter(tally.damage), None)
    if not reason and len(tally.rejects) > schedule.config.run.budget(frames):
        reason = f"{len(tally.rejects)} frames were rejected, such as {': '.join(tally.rejects[0])}"
    status = "done" if not reason else "uploading" if log.young else "partial"
    counts = {"frames": frames, "written": result.written, "rejected": len(tally.rejects), "bytes_read": log.log.size}
    return log.outcome(schedule, stage, status, reason=reason, **counts, **figures | result.figures)
