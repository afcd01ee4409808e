"""One run of an engine on a sequence, from staging to score. It needs neither Ray nor Prefect."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from threading import Event
from typing import IO

import numpy as np

from ..errors import RecordingError
from ..storage import LocalPath, Location
from ..storage.local import explained, temporary_folder
from ..threads import Threads
from .engines.engine import Ending, SetupError, SlamEngine
from .process import supervise, virtual_display
from .score import Score, check_clocks, score
from .sequence import Sequence, survey_one
from .stage import Staged, stage
from .track import Track

TRACKED = 0.9  # coverage from which a run in one map counts as tracked; keyframes leave out a sequence's ends
_LOG_KEPT = 1 << 20  # bytes from each end


@dataclass(frozen=True)
class Trial:
    """One repeat of one variant of a sequence."""

    sequence: Sequence
    variant: str
    source: Location  # the sequence as this variant sees it
    repeat: int


@dataclass(frozen=True)
class TrialResult:
    """How a trial ended, and what it scored."""

    ending: Ending
    build: str
    score: Score
    track: Track  # the largest map
    seconds: float  # the engine's own
    log: str


def default_timeout(times: np.ndarray) -> float:
    """Seconds for an engine on frames of these times."""
    return float(120 + 3 * (times[-1] - times[0]) + 0.5 * len(times))


def _read_log(log: IO[bytes]) -> str:
    with open(log.name, "rb") as stream:
        head = stream.read(_LOG_KEPT)
        stream.seek(max(len(head), stream.seek(0, 2) - _LOG_KEPT))
        return (head + stream.read()).decode(errors="replace")


def _state(trial: Trial, staged: Staged) -> object:
    return trial.sequence.name, trial.source, set(LocalPath(staged.folder).walk())


class TrialRunner:
    """Runs trials one after another, keeping the last sequence staged for its repeats."""

    def __init__(self, engine: SlamEngine, timeout: float | None, cores: int) -> None:
        self._engine, self._timeout, self._cores = engine, timeout, cores
        self._staging = ExitStack()
        self._staged: tuple[object, Staged] | None = None
        self._builds: dict[str, str] = {}
        self.stopping = Event()

    def _stage(self, trial: Trial) -> Staged:
        """Afresh if it is another sequence, or if the last trial changed its files."""
        if self._staged and self._staged[0] == _state(trial, self._staged[1]):
            return self._staged[1]
        self.close()
        folder = self._staging.enter_context(temporary_folder())
        with Threads(self._cores) as threads, explained(folder):
            survey = survey_one(trial.source, threads, poses=False)[0]
            staged = stage(survey, trial.sequence.rig, folder, threads, links=not self._engine.may_write_input)
        if len(staged.times) < 2:
            raise RecordingError(f"{trial.source}: fewer than two frames can be read; see `tapetum inspect`")
        self._staged = _state(trial, staged), staged
        return staged

    def run(self, trial: Trial) -> TrialResult:
        engine, sequence, sensor = self._engine, trial.sequence, trial.sequence.rig.sensor
        build = self._builds[sensor] = self._builds.get(sensor) or engine.build(sensor)
        staged = self._stage(trial)
        with ExitStack() as stack:
            folder = stack.enter_context(temporary_folder())
            log = stack.enter_context((folder / "engine.log").open("wb"))
            ended = supervise(
                engine.prepare(staged, folder),
                folder=folder,
                log=log,
                timeout=self._timeout or default_timeout(sequence.frames),
                environment=stack.enter_context(virtual_display()) if engine.needs_display else {},
                saved=lambda: engine.saved(staged, folder, _read_log(log)),
                stopping=self.stopping,
            )
            text = engine.redacted(_read_log(log))
            try:
                estimate = engine.collect(staged, folder, text, ended)
                check_clocks(sequence.frames, estimate.track.times, (sequence.name, "the estimate"))
            except RecordingError as error:
                raise SetupError(f"{engine.name}: {error}") from error
        result, track = score(
            sequence.truth, estimate.track, sequence.alignment, frames=sequence.frames, keyframes=estimate.keyframes
        )
        result = replace(result, maps=result.maps + estimate.other_maps)
        ending: Ending = "tracked" if result.coverage >= TRACKED and result.maps == 1 else "lost"
        if ended.code is None or (ended.code and not estimate.benign_crash):
            ending = "hung after saving" if ended.code is None else "crashed after saving"
        return TrialResult(estimate.failure or ending, build, result, track, ended.seconds, text)

    def close(self) -> None:
        self._staged = None
        self._staging.close()
