"""A worker's first look at a log. It happens there so that no log's bytes, and no crash, reach the driver."""

from dataclasses import dataclass, field

from ...ops.errors import InputError
from ...ops.schedule.config import Config
from ...ops.schedule.logs import Log
from ...ops.slam.score import check_clocks
from ...ops.slam.sequence import Sequence, as_sequence
from ...ops.slam.suite import SequenceSpec, Viewing
from ...ops.sources.recording import Survey
from ...ops.sources.selection import among
from ...ops.sources.traversals import Spot, spots
from ...ops.threads import Threads


@dataclass
class Surveyed:
    survey: Survey
    chosen: set[str]
    spots: dict[str, Spot] = field(default_factory=dict)
    sequence: Sequence | None = None
    unsuited: str | None = None  # why SLAM cannot run on it

    @property
    def flaw(self) -> str | None:
        absent = (f"{block.file.name} is missing" for block in self.survey.blocks if not block.file.version)
        return next(iter(self.survey.damage), None) or next(absent, None)

    @property
    def frames(self) -> int:
        return sum(frame.stream in self.chosen for block in self.survey.blocks for frame in block.frames)


def survey_log(log: Log, config: Config, stages: list[str], threads: Threads) -> Surveyed:
    recording, tracking = log.recording, any(stage.startswith("slam") for stage in stages)
    survey = recording.survey(threads, poses=tracking or "index" in stages)
    found = Surveyed(survey, among((name for name, stream in survey.streams.items() if stream.camera), config.topics))
    if config.index and "index" in stages:
        found.spots = spots(recording, survey, found.chosen, config.index.poses)
    if config.slam and tracking:
        viewing = config.slam.model_dump(include=set(Viewing.model_fields))
        viewing["topic"] = viewing["topic"] or (min(found.chosen) if len(found.chosen) == 1 else None)
        try:
            sequence = as_sequence(
                SequenceSpec(path=str(log.location), name=log.name, **viewing), survey, log.identity, threads
            )
            if sequence.truth:
                check_clocks(
                    sequence.truth.times, sequence.frames, (f"the ground truth of {log.location}", "its camera")
                )
            found.sequence = sequence
        except InputError as error:
            found.unsuited = str(error)
    survey.trajectories = {}
    return found
