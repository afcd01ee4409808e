"""Surveying a source's recordings and choosing their streams, with the errors that need all of them."""

from collections.abc import Iterable, Sequence

from ..errors import InputError, RecordingError
from ..threads import Threads
from . import Source
from .geometry import Trajectory
from .recording import Recording, Stream, Survey


def names(topic: str, stream: str) -> bool:
    return topic.strip("/") == stream.strip("/")


def among(cameras: Iterable[str], topics: Sequence[str]) -> set[str]:
    """Those that were asked for; by default, all."""
    return {name for name in cameras if not topics or any(names(topic, name) for topic in topics)}


def choose_trajectory(survey: Survey, wanted: str | None, where: object) -> Trajectory | None:
    """The one named, else the likeliest ground truth."""
    name = next((name for name in survey.trajectories if wanted is None or names(wanted, name)), None)
    if wanted and name is None:
        raise RecordingError(f"{where}: no trajectory {wanted}; it has {', '.join(survey.trajectories) or 'none'}")
    if name and not wanted and len(survey.trajectories) > 1:
        survey.notes.append(f"{where}: took the poses of {name}, of {', '.join(survey.trajectories)}")
    return survey.trajectories[name] if name else None


class Selection:
    """The streams of one source that were asked for. It refuses topics that none of its recordings has."""

    def __init__(self, source: Source, topics: Sequence[str]) -> None:
        self._source, self._topics = source, topics
        self._streams: dict[str, Stream] = {}
        self._others: set[str] = set()
        self.unreadable: list[str] = []
        self.checked = False  # set if an earlier run has already passed `check`

    def survey(self, recording: Recording, threads: Threads, *, poses: bool = False) -> Survey | None:
        """One unreadable recording among several is noted, and the rest go on."""
        try:
            survey = recording.survey(threads, poses=poses)
        except RecordingError as error:
            if len(self._source.recordings) == 1:
                raise
            self.unreadable.append(str(error))
            return None
        self.note(survey)
        return survey

    def note(self, survey: Survey) -> None:
        self._streams |= survey.streams
        self._others.update(survey.other_topics)

    def choose(self, survey: Survey) -> set[str]:
        return among((name for name, stream in survey.streams.items() if stream.camera), self._topics)

    def check(self, *, depth_allowed: bool) -> None:
        if self.checked:
            return
        where = self._source.location
        if not self._streams:
            if self.unreadable:
                raise InputError(self.unreadable[0])
            holds = ", ".join(sorted(self._others)) or "nothing"
            raise InputError(f"{where}: no images here (it holds {holds}); name a source with a camera stream")
        cameras = ", ".join(sorted(name for name, stream in self._streams.items() if stream.camera)) or "none"
        for topic in self._topics:
            matches = [stream for name, stream in self._streams.items() if names(topic, name)]
            if not matches:
                rest = sorted(self._others | {name for name, stream in self._streams.items() if not stream.camera})
                others = f" (other topics: {', '.join(rest)})" if rest else ""
                raise InputError(f"{where}: no camera topic {topic}; choose from {cameras}{others}")
            if not (depth_allowed or any(stream.camera for stream in matches)):
                raise InputError(
                    f"{where}: {topic} holds depth or labels, which are never changed; choose from {cameras}"
                )
