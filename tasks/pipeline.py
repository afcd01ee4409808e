"""The engine behind every command that touches frames: recordings × stages, as jobs on an executor's workers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

from ..ops.errors import RecordingError, TapetumError, one_line
from ..ops.metrics.samples import Sample
from ..ops.options import RunOptions
from ..ops.sources.changes import is_container
from ..ops.sources.recording import Recording, Survey
from ..ops.sources.selection import among
from ..ops.threads import Threads, usable_cores
from .blame import blame
from .executor import Executor, WorkerSpec
from .placement import for_shards
from .pool import SLOWEST, Dispatcher, Job
from .shard import ShardResult
from .stage import Probe, ShardPlan, Stage, Task, Work
from .steps import Progress, Steps
from .worker import ShardWorker, Workload

_SHARDS_AT_ONCE = 2  # on a worker: the second hides the pauses between them
_SHARD_BYTES, _FRAME_BYTES, _SHARD_FRAMES = 1 << 20, 200_000, 512  # to size a pool before its shards are known
_MANY = 32  # recordings, whose lists are worth reading side by side


def _with_threads(action: Callable[[Threads], Any], worker: ShardWorker) -> Any:
    return action(worker.threads)


def recording_job(work: Work, action: Callable[[Threads], Any]) -> Job:
    """Work on a whole recording, which shows no progress until it ends."""
    return Job(str(work.location), partial(_with_threads, action), work.size / SLOWEST)


def survey_recording(
    recording: Recording, topics: Sequence[str], poses: bool, inspections: Mapping[str, Probe], threads: Threads
) -> tuple[Survey, set[str], dict[str, Any]]:
    """Its survey, its chosen streams, and what each stage's inspection found."""
    try:
        survey = recording.survey(threads, poses=poses)
    except (TapetumError, OSError, MemoryError):
        raise
    except Exception as error:  # nothing but parsers has run, and on this recording's bytes
        cause = f"{type(error).__name__}: {one_line(error, 200)}"
        raise RecordingError(f"{recording.root / recording.name}: unreadable ({cause}); check the file") from error
    chosen = among((name for name, stream in survey.streams.items() if stream.camera), topics)
    return survey, chosen, {name: look(recording, survey, chosen, threads) for name, look in inspections.items()}


class Pipeline:
    """Takes batches of recordings through stages, decoding each frame once. A recording that fails stops no other.

    The driver only plans and records: surveys, shards and assembly are all jobs.
    """

    def __init__(
        self, options: RunOptions, executor: Executor, steps: Steps, progress: Progress, topics: Sequence[str] = ()
    ) -> None:
        self.options, self.executor, self.steps, self.progress, self.topics = options, executor, steps, progress, topics
        self.sums: Counter[str] = Counter()
        self.samples: list[Sample] = []
        self._stages: Sequence[Stage] = ()
        self._done = self._total = 0

    def run(self, stages: Sequence[Stage], works: Sequence[Work], check: Callable[[], None] = lambda: None) -> None:
        """`check` may refuse the batch, or give recordings a fault, after the survey and before anything is written."""
        self._stages = [stage for stage in stages if any(map(stage.wants, works))]
        self.steps.run("survey", lambda: self._plan(works, check))
        sharing = [stage for stage in self._stages if stage.has_shards]  # and so a step, as they share them
        for group in filter(None, [sharing, *([stage] for stage in self._stages if not stage.has_shards)]):
            self.steps.run(" and ".join(stage.name for stage in group), partial(self._process, group, works))

    def show(self, what: str, done: int, total: int) -> None:
        self.progress(what, done, total)
        self.steps.progress(what, done, total)

    def send(self, dispatcher: Dispatcher, tasks: Iterable[Task], tick: Callable[[], None] = lambda: None) -> None:
        """The one loop that sends jobs, hands on their results, and decides what their errors mean."""

        def jobs(some: Iterable[Task]) -> Iterator[tuple[Task, Job]]:
            return ((task, task.job()) for task in some if not (task.work and task.work.fault))

        for task, outcome in dispatcher.run(jobs(tasks), tick):
            if task.work and task.work.fault:
                continue
            try:
                for following in jobs(task.done(outcome.result()) or ()):
                    dispatcher.add(*following)
            except Exception as error:
                self._fail(task.work, error)
                dispatcher.drop(lambda waiting, work=task.work: waiting.work is work)

    def frame_workers(self, workload: Workload | None = None, *, jobs: int, here: bool = False) -> Dispatcher:
        """Workers with these models. Without a workload, any will do."""
        options, frames, loaded = self.options, self._total, workload or Workload()
        spec = WorkerSpec(
            "frames",
            lambda count: partial(ShardWorker, loaded, device=options.device, frames=frames // count),
            lambda nodes, private: for_shards(nodes, private, options, max(jobs, frames // _SHARD_FRAMES)),
            [options.workers or usable_cores()],
            _SHARDS_AT_ONCE,
            workload and (id(workload.treatment), id(workload.description)),
            [folder for stage in self._stages for folder in stage.folders],
        )
        return self.executor.dispatcher(spec, here=here)

    def _fail(self, work: Work | None, error: BaseException) -> None:
        fault = blame(error, work and work.recording)
        if work:
            work.fault = fault
            self.steps.log(str(fault))

    def _workload(self) -> Workload:
        workload = Workload()
        for stage in self._stages:
            workload = stage.workload(workload)
        return workload

    def _survey(self, works: Sequence[Work]) -> None:
        def task(work: Work) -> Task:
            stages = [stage for stage in self._stages if stage.wants(work)]
            looks = {stage.name: look for stage in stages if (look := stage.inspection())}
            poses = any(stage.needs_poses for stage in stages)

            def done(surveyed: tuple[Survey, set[str], dict[str, Any]]) -> None:
                work.survey, work.chosen, work.found = surveyed
                ended.append(work)

            action = partial(survey_recording, work.recording, self.topics, poses, looks)
            return Task(work, partial(recording_job, work, action), done)

        ended: list[Work] = []
        size, heavy = sum(work.size for work in works), any(is_container(work.recording) for work in works)
        self._total = max(16 * len(works), size // _FRAME_BYTES)
        if heavy:
            self.executor.choose("frames", size // _FRAME_BYTES, estimate=True)
        on_ray = self.executor.name == "ray" and (heavy or len(works) > _MANY)
        # An actor may as well load its models while it starts. In this process, that waits until they are needed.
        workload = self._workload() if on_ray else None
        workers = self.frame_workers(workload, jobs=max(len(works), size // _SHARD_BYTES), here=not on_ray)
        self.send(workers, map(task, works), lambda: self.show("surveying", len(ended), len(works)))

    def _plan(self, works: Sequence[Work], check: Callable[[], None]) -> None:
        for stage in self._stages:
            stage.begin(_live(works, stage))
        undone = {work for stage in self._stages for work in _live(works, stage) if not stage.is_done(work)}
        if undone:
            self._survey([work for work in works if work in undone])
        check()
        self._done = self._total = 0
        for work in (work for work in works if not work.fault):
            try:
                self._total += max(stage.plan(work) for stage in self._stages if stage.wants(work))
            except RecordingError as error:
                self._fail(work, error)
        self.executor.choose("frames", self._total)

    def _shard_task(self, plan: ShardPlan) -> Task:
        def job() -> Job:
            shard = plan.shard()  # a compressed file may have to be read whole before its first frame is
            grace = max(block.file.size for block in shard.blocks) / SLOWEST
            return Job(str(plan.work.recording.root / str(shard)), methodcaller("run", shard), grace)

        def done(result: ShardResult) -> list[Task]:
            self.sums.update(result.sums)
            plan.work.sums.update(result.sums)
            self.samples += result.samples
            self._done += result.frames
            return [task for listener in plan.listeners for task in listener(result) or ()]

        return Task(plan.work, job, done)

    def _process(self, stages: Sequence[Stage], works: Sequence[Work]) -> None:
        while plans := _next_round(stages, works):
            workers = self.frame_workers(self._workload(), jobs=len(plans))

            def tick(workers: Dispatcher = workers) -> None:
                self.show("frames", min(self._total, self._done + workers.pool.progress()), self._total)

            self.send(workers, map(self._shard_task, plans), tick)
        for stage in stages:
            stage.finish(live := _live(works, stage), self)
            self.steps.log(f"{stage.name}: {sum(not work.fault for work in live)} of {len(works)} recordings are done")


def _live(works: Sequence[Work], stage: Stage) -> list[Work]:
    return [work for work in works if stage.wants(work) and not work.fault]


def _next_round(stages: Sequence[Stage], works: Sequence[Work]) -> list[ShardPlan]:
    plans: list[ShardPlan] = []
    for stage in stages:
        plans = stage.shards(_live(works, stage), plans)
    return plans
