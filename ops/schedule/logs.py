"""The logs that have landed in a schedule's source."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..errors import InputError
from ..keys import digest
from ..sources import find_recordings
from ..sources.changes import ACTIVE
from ..sources.folder import Folder
from ..sources.recording import Recording
from ..storage import LocalPath, Location


@dataclass(frozen=True)
class Log:
    """A recording in a schedule's source, and when it arrived."""

    recording: Recording
    arrived: float  # when its last file was written, in Unix time

    @property
    def name(self) -> str:
        return self.recording.name or "."

    @property
    def location(self) -> Location:
        return self.recording.root / self.recording.name

    @cached_property
    def identity(self) -> str:
        """The version that it has as a data set."""
        return digest(sorted(self.recording.files))[:16]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.recording.files)


def _split(recording: Recording) -> Iterator[Recording]:
    """Each folder of stills is a log of its own."""
    if not isinstance(recording, Folder):
        yield recording
        return
    folders = defaultdict(list)
    for file in recording.files:
        folders[posixpath.dirname(file.name)].append(file)
    yield from (Folder(recording.root, files, name) for name, files in folders.items())


def find_logs(source: Location) -> list[Log]:
    """The latest arrivals first, so that no backfill keeps last night's logs waiting."""
    arrivals = dict(source.arrivals())
    if not arrivals and (source.stat() or (isinstance(source, LocalPath) and not source.path.is_dir())):
        raise InputError(f"{source}: not a folder; `source` names the folder that logs land in")
    names = {entry.name for entry in arrivals}
    files = [e for e in arrivals if not (e.name.endswith(ACTIVE) and e.name.removesuffix(ACTIVE) in names)]
    recordings = (one for recording in find_recordings(source, files) for one in _split(recording))
    logs = [Log(one, max(arrivals.get(file, 0) for file in one.files)) for one in recordings]
    return sorted(logs, key=lambda log: (-log.arrived, log.name))
