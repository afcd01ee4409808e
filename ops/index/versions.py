"""A version names every file of an index at one moment. Creating its file, which only one writer can, publishes it."""

import json
import re
import time

from pydantic import BaseModel, ConfigDict, ValidationError

from ..describe.fit import Fit, Form, form_for
from ..errors import InputError
from ..storage import Location
from .files import File, damaged, get

FORMAT = 1


class _Frozen(BaseModel):
    """An immutable part of a version."""

    model_config = ConfigDict(frozen=True)


class Weights(_Frozen):
    """A model that the index keeps."""

    name: str
    sha256: str | None = None
    file: File | None = None


class Models(_Frozen):
    """Fixed when the index is made."""

    descriptor: Weights
    enhancer: Weights | None
    backbone: str
    algorithm: int
    centres: int
    channels: int
    local_features: bool


class Fitted(_Frozen):
    """The fit's file, and how many frames it was made from."""

    file: File
    frames: int  # that the index held then
    width: int


class Quantised(_Frozen):
    """The quantiser's file, and its search settings."""

    file: File
    frames: int
    lists: int
    dimensions: int  # each of one bit
    probes: int = 0
    candidates: int = 0
    recall: float | None = None  # at 10, against exact search
    recall_frames: int = 0  # that the index held when it was measured


class Segment(_Frozen):
    """A published set of frames, and its files."""

    receipts: File
    frames: File  # with their descriptors
    search: File | None  # for FAISS; none if every frame was rejected
    rows: int
    live: int
    first: str  # the range of its input files' addresses
    last: str


class Version(_Frozen):
    """An index's state at one moment."""

    format: int = FORMAT
    number: int = 0
    generation: int = 0  # counts refits
    published: float = 0  # Unix time
    run_id: str
    models: Models
    memory: int  # bytes that a reader's search structures may take
    thin: bool
    fit: Fitted | None = None
    quantiser: Quantised | None = None
    segments: tuple[Segment, ...] = ()

    @property
    def rows(self) -> int:
        return sum(segment.live for segment in self.segments)

    @property
    def form(self) -> Form:
        return form_for(self.fit.frames if self.fit else 0)

    def load_fit(self, index: Location) -> Fit | None:
        return self.fit and Fit.load(get(index, self.fit.file))

    def files(self) -> list[File]:
        holders = (self.models.descriptor, self.models.enhancer, self.fit, self.quantiser)
        files = [holder.file for holder in holders if holder]
        files += [file for segment in self.segments for file in (segment.receipts, segment.frames, segment.search)]
        return [file for file in files if file]


def _file(index: Location, number: int) -> Location:
    return index / f"versions/{number:012}.json"


def read_version(index: Location, number: int) -> Version:
    """Versions are never deleted: a slow writer could otherwise take a number that is long past."""
    data = _file(index, number).read()
    try:
        if (found := json.loads(data)["format"]) > FORMAT:
            raise InputError(f"{index}: index format {found} is from a later release; upgrade Tapetum")
        return Version.model_validate_json(data)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise damaged(_file(index, number)) from error


def find_latest(index: Location) -> Version | None:
    names = [entry.name for entry in (index / "versions").walk() if re.fullmatch(r"\d{12}\.json", entry.name)]
    return read_version(index, int(max(names)[:12])) if names else None


def latest(index: Location) -> Version:
    if (version := find_latest(index)) is None:
        raise InputError(f"{index}: no index here; check the path, or make one with `tapetum index build`")
    return version


def publish(index: Location, version: Version) -> Version | None:
    """None if another writer took this number first."""
    version = version.model_copy(update={"published": time.time()})
    return version if _file(index, version.number).create(version.model_dump_json().encode()) else None
