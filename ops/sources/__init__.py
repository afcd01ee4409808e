"""Finding the recordings in a source, whatever their formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..storage import Entry, LocalPath, Location
from . import folder
from .recording import Recording

# Each format claims the files that it knows from those that the ones before it left.
FORMATS: list[Callable[[Location, dict[str, Entry]], Sequence[Recording]]] = [folder.find]


@dataclass(frozen=True)
class Source:
    location: Location
    root: Location  # the location, or its folder if it is a file
    recordings: list[Recording]

    @property
    def files(self) -> list[Entry]:
        return [file for recording in self.recordings for file in recording.files]


def open_source(location: Location) -> Source:
    single = location.stat()
    root = location.parent if single else location
    files = {file.name: file for file in ([single] if single else sorted(location.walk()))}
    listed = len(files)
    recordings: list[Recording] = []
    for find in FORMATS:
        for recording in find(root, files):
            recordings.append(recording)
            for file in recording.files:
                files.pop(file.name, None)
    if recordings:
        return Source(location, root, recordings)
    if listed:
        raise InputError(f"{location}: no images, logs or videos here; docs/sources.md lists the formats")
    if isinstance(location, LocalPath) and location.path.is_dir():
        raise InputError(f"{location}: the folder is empty; name one that holds images or logs")
    raise InputError(f"{location}: no such file or folder; check the path")
