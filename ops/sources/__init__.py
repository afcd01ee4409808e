"""Finding the recordings in a source, whatever their formats."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module

from ..codecs.image_file import SUFFIXES
from ..errors import InputError
from ..keys import digest
from ..storage import Entry, LocalPath, Location
from .recording import Recording

# Each format's module, and how the names of its telltale files end. A module is imported only if one is
# present. Its `find` claims the files that it knows from those that the ones above it left;
# `alone` tells it that the source is a single file.
FORMATS = {
    "datasets.tum": ("rgb.txt",),
    "datasets.euroc": ("data.csv",),
    "datasets.kitti": ("times.txt",),
    "logs.recording": (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd"),
    "video": (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".ts"),
    "tar": (".tar", ".tar.gz", ".tgz"),
    "folder": tuple(SUFFIXES),
}


@dataclass(frozen=True)
class Source:
    """A file, folder or prefix, with the recordings in it."""

    location: Location
    root: Location  # the location, or its folder if it is a file
    recordings: list[Recording]

    @property
    def files(self) -> list[Entry]:
        return [file for recording in self.recordings for file in recording.files]

    @property
    def kind(self) -> str:
        return ", ".join(sorted({recording.kind for recording in self.recordings}))

    @property
    def version(self) -> str:
        return digest(sorted(self.files))[:16]


def find_recordings(root: Location, entries: Iterable[Entry], *, alone: bool = False) -> list[Recording]:
    files = {file.name: file for file in sorted(entries)}
    recordings: list[Recording] = []
    for module, endings in FORMATS.items():
        if not any(name.lower().endswith(endings) for name in files):
            continue
        for recording in import_module(f".{module}", __name__).find(root, files, alone=alone):
            recordings.append(recording)
            for file in recording.files:
                files.pop(file.name, None)
    return recordings


def open_source(location: Location) -> Source:
    single = location.stat()
    root = location.parent if single else location
    listed = [single] if single else list(location.walk())
    recordings = find_recordings(root, listed, alone=single is not None)
    if recordings:
        return Source(location, root, recordings)
    if listed:
        raise InputError(f"{location}: no images, logs or videos here; docs/sources.md lists the formats")
    if isinstance(location, LocalPath) and location.path.is_dir():
        raise InputError(f"{location}: the folder is empty; name one that holds images or logs")
    raise InputError(f"{location}: no such file or folder; check the path")
