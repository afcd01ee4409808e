"""What the SLAM benchmarks' folders have in common: image files, and lists of when each was taken."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...codecs.image_file import SUFFIXES, suffix
from ...errors import RecordingError
from ...frame import Frame
from ...storage import Entry, Location
from ...threads import Threads
from ..folder import FileReader
from ..geometry import Trajectory
from ..recording import Block, Stream, Survey
from ..text import Table

UNLISTED = "unlisted"


@dataclass
class DatasetLists:
    """What a format reads from a data set's text files. Paths are relative to the data set's folder."""

    streams: list[tuple[Stream, list[tuple[int, str]]]] = field(default_factory=list)  # with times and paths
    trajectories: dict[str, Trajectory] = field(default_factory=dict)
    beside: dict[str, bytes] = field(default_factory=dict)  # files from outside the source that belong with it


@dataclass
class Dataset:
    """A SLAM benchmark's folder as a recording."""

    kind: str
    root: Location
    name: str
    files: list[Entry]
    describe: Callable[["Dataset", bool], DatasetLists]

    def __post_init__(self) -> None:
        self._exact = {file.name: file for file in self.files}
        self._any_case = {file.name.lower(): file for file in self.files}

    def entry(self, path: str) -> Entry | None:
        name = posixpath.normpath(posixpath.join(self.name, path))
        return self._exact.get(name) or self._any_case.get(name.lower())

    def table(self, path: str) -> Table | None:
        return Table.read(self.root / entry.name) if (entry := self.entry(path)) else None

    def inside(self, folder: str) -> list[str]:
        """The images in one of the data set's folders, as paths."""
        prefix = posixpath.join(self.name, folder, "").lower()
        names = (file.name for file in self.files if file.name.lower().startswith(prefix))
        return [posixpath.relpath(name, self.name or ".") for name in names if suffix(name) in SUFFIXES]

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        description = self.describe(self, poses)
        survey = Survey(FileReader(self.root), [], {}, description.trajectories, details=dict(description.beside))
        left, listed = dict(self._exact), set()
        for stream, rows in description.streams:
            for time, path in rows:
                file = self.entry(path) or Entry(posixpath.join(self.name, path), 0, "")
                if not (file.version or stream.camera):
                    survey.damage.append(f"{file.name}: listed, but missing")
                elif file.name not in listed:
                    listed.add(file.name)
                    left.pop(file.name, None)
                    survey.streams[stream.name] = stream
                    survey.blocks.append(Block(file, (Frame(file.name, stream.name, time),), size=file.size))
        if not survey.blocks:
            raise RecordingError(f"{self.root / self.name}: this {self.kind} sequence lists no images; check its lists")
        _interleave(survey)

        # Images that lie among a camera's but are not listed have no time: they are enhanced as stills.
        folders = {posixpath.dirname(b.file.name) for b in survey.blocks if survey.streams[b.frames[0].stream].camera}
        for file in left.values():
            unlisted = posixpath.dirname(file.name) in folders and suffix(file.name) in SUFFIXES
            survey.blocks.append(Block(file, (Frame(file.name, UNLISTED),) if unlisted else (), size=file.size))
            if unlisted:
                survey.streams.setdefault(UNLISTED, Stream(UNLISTED))
        return survey


def _interleave(survey: Survey) -> None:
    """Merge the streams by time, each keeping its listed order, so that partners land in one shard."""
    latest: dict[str, int] = {}

    def position(block: Block) -> int:
        [frame] = block.frames
        latest[frame.stream] = max(frame.time or 0, latest.get(frame.stream, frame.time or 0))
        return latest[frame.stream]

    survey.blocks.sort(key=position)


def files_by_folder(files: dict[str, Entry], folders: Iterable[str]) -> dict[str, list[Entry]]:
    """Each file goes to the nearest of these folders above it."""
    found: dict[str, list[Entry]] = {folder: [] for folder in folders}
    for name, file in files.items():
        while (name := posixpath.dirname(name)) and name not in found:
            pass
        if name in found:
            found[name].append(file)
    return found
