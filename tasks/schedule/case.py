"""One log on its way through a run, and whose fault a failure is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...catalog.logbook import Outcome
from ...ops.errors import InputError, MissingFileError, TapetumError, one_line
from ...ops.sinks.sink import Output, Tally
from ..index_plan import Input
from ..plan import Plan
from ..pool import DEATHS, WorkerLostError
from .agenda import Chore
from .setting import Schedule
from .surveying import Surveyed


@dataclass(eq=False)
class Case:
    chore: Chore
    surveyed: Surveyed | None = None
    plan: Plan | None = None  # for enhancing
    cuts: list[tuple[Sequence[int], list[Output]]] = field(default_factory=list)  # of that plan, not yet sent
    unfinished: int = 0  # of its cuts
    input: Input | None = None  # for indexing
    sums: Counter[str] = field(default_factory=Counter)
    ending: tuple[str, str] | None = None  # a status and its reason, if it goes no further

    def stop(self, reason: str) -> None:
        self.ending = self.ending or ("uploading" if self.chore.log.has_changed() else "set aside", reason)

    def fail(self, error: BaseException, schedule: Schedule) -> None:
        """Raises the error again if it is not this log's fault, since the next would meet it too."""
        ours = str(error).startswith((f"{schedule.output}/", f"{schedule.store.location}/"))
        if isinstance(error, WorkerLostError):
            self.stop(f"{DEATHS} workers in a row were lost with nothing else in hand: {error}")
        elif isinstance(error, InputError | MissingFileError) and not ours:
            self.ending = self.ending or (("uploading", str(error)) if self.chore.young and not self.surveyed else None)
            self.stop(str(error))
        elif isinstance(error, TapetumError):
            raise error
        else:
            self.stop(f"{self.chore.log.location}: {type(error).__name__}: {one_line(error, 200)}")

    def ended(self, schedule: Schedule, stages: Sequence[str]) -> list[Outcome]:
        assert self.ending is not None
        return [self.chore.outcome(schedule, stage, self.ending[0], reason=self.ending[1]) for stage in stages]

    def tallied(self, schedule: Schedule, stage: str, tally: Tally, **figures: object) -> Outcome:
        frames, reason = tally.frames + len(tally.rejects), next(iter(tally.damage), None)
        if not reason and len(tally.rejects) > schedule.settings.budget(frames):
            reason = f"{len(tally.rejects)} frames were rejected, such as {': '.join(tally.rejects[0])}"
        status = "done" if not reason else "uploading" if self.chore.young else "partial"
        counts = {"frames": frames, "rejected": len(tally.rejects), "bytes_read": self.chore.log.size}
        return self.chore.outcome(schedule, stage, status, reason=reason, **counts, **figures)
