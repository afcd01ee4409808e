"""`tapetum inspect`."""

from dataclasses import dataclass

from ..ops.errors import InputError
from ..ops.sources import open_source
from ..ops.sources.inspection import RecordingReport, describe_stream, describe_trajectories
from ..ops.sources.selection import Selection
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.steps import Progress, no_progress


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found in a source."""

    source: str
    recordings: list[RecordingReport]


def inspect(source: PathLike, *, sample: int = 32, progress: Progress = no_progress) -> Inspection:
    """Describe every recording in `source`, decoding `sample` frames of each stream, or all if it is 0."""
    if sample < 0:
        raise InputError(f"--sample {sample}: too few; give a count, or 0 for every frame")
    found = open_source(locate(source))
    selection, reports = Selection(found, ()), []
    with Threads(usable_cores()) as threads:
        for number, recording in enumerate(found.recordings):
            progress("inspecting", number, len(found.recordings))
            size = sum(file.size for file in recording.files)
            reports.append(report := RecordingReport(str(found.root / recording.name), recording.kind, size))
            if (survey := selection.survey(recording, threads, poses=True)) is None:
                report.damage = selection.unreadable[-1:]
                continue
            report.streams = [describe_stream(survey, stream, sample, threads) for stream in survey.streams.values()]
            report.trajectories = describe_trajectories(survey)
            report.other_topics, report.damage = survey.other_topics, survey.damage
    return Inspection(str(found.location), reports)
