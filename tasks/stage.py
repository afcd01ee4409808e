"""What a pipeline works with: recordings on their way, stages, and the jobs that stages make of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..ops.errors import TapetumError
from ..ops.sinks.sink import Tally
from ..ops.sources.recording import Recording, Survey
from ..ops.storage import Location
from ..ops.threads import Threads
from .pool import Job
from .shard import Shard, ShardResult
from .worker import Workload

if TYPE_CHECKING:
    from .pipeline import Pipeline

Probe = Callable[[Recording, Survey, set[str], Threads], Any]
"""What a stage asks of a recording, its survey and its chosen streams. It runs on a worker, so it must pickle."""


@dataclass
class StageResult:
    """What one stage has made of one recording, in this run and earlier ones."""

    tally: Tally
    written: int  # frames, in this run
    figures: dict[str, Any] = field(default_factory=dict)  # for a schedule's `logs` table
    skipped: str | None = None  # why the stage does not apply to it


@dataclass(eq=False)
class Work:
    """One recording on its way through a pipeline."""

    recording: Recording
    wanted: set[str]  # the names of the stages to do
    survey: Survey | None = None  # a recording that every stage has finished is not opened
    chosen: set[str] = field(default_factory=set)  # streams
    found: dict[str, Any] = field(default_factory=dict)  # by stage: what its inspection gave
    results: dict[str, StageResult] = field(default_factory=dict)
    sums: Counter[str] = field(default_factory=Counter)  # of its shards
    fault: TapetumError | None = None  # why it goes no further

    @property
    def location(self) -> Location:
        return self.recording.root / self.recording.name

    @property
    def size(self) -> int:
        return sum(file.size for file in self.recording.files)


@dataclass
class Task:
    """A job for a recording, which is made only when it is sent, and what to do with its result."""

    work: Work | None  # without one, any error ends the run
    job: Callable[[], Job]
    done: Callable[[Any], Iterable["Task"] | None]  # may give tasks to do next


@dataclass
class ShardPlan:
    """Some blocks of a recording that are to be decoded once, for every stage that has joined in."""

    work: Work
    blocks: Sequence[int]
    shard: Callable[[], Shard]
    listeners: list[Callable[[ShardResult], Iterable[Task] | None]] = field(default_factory=list)


class Stage:
    """One thing that is done to recordings. A subclass overrides what it takes part in; the methods are in order."""

    name: str
    has_shards = True  # stages that have are run together, so that a frame is decoded once; the others follow
    needs_poses = False
    folders: Sequence[Location] = ()  # that its workers write to

    def wants(self, work: Work) -> bool:
        return self.name in work.wanted

    def begin(self, works: Sequence[Work]) -> None:
        """A batch of recordings is coming."""

    def is_done(self, work: Work) -> bool:
        """Whether it can tell, without opening the recording, that nothing is left to do."""
        return False

    def inspection(self) -> Probe | None:
        return None

    def plan(self, work: Work) -> int:
        """Work out what is left, writing nothing. Gives the number of frames."""
        return 0

    def workload(self, others: Workload) -> Workload:
        """The models that workers need for the shards just planned, with this stage's added."""
        return others

    def shards(self, works: Sequence[Work], others: list[ShardPlan]) -> list[ShardPlan]:
        """The next round's shards: those of earlier stages, which it may join or hold back, and its own.

        It is asked again until a round is empty.
        """
        return others

    def finish(self, works: Sequence[Work], pipeline: "Pipeline") -> None:
        """Do what follows the shards, and put each recording's result in `work.results`."""
