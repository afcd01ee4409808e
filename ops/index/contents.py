"""What an index already holds of some input files."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import MissingFileError
from ..keys import digest
from ..sinks.sink import Reject, Tally
from ..sources.changes import ACTIVE
from ..sources.recording import Recording, Survey
from ..sources.traversals import FrameRef
from ..storage import Entry, Location
from ..threads import Threads
from .files import read_table
from .versions import Version

Receipt = dict[str, Any]
_COLUMNS = ["file", "size", "version", "stream", "blocks", "frames", "rows", "rejects", "survey", "live"]


class Files(Protocol):
    """Some input files below one root."""

    @property
    def root(self) -> Location: ...
    @property
    def files(self) -> list[Entry]: ...


def _keys(files: Files) -> Iterator[tuple[str, int, str]]:
    root = str(files.root)
    return ((f"{root}/{file.name}", file.size, file.version) for file in files.files)


def _identity(recording: Recording) -> str:
    return digest([(file.size, file.version) for file in recording.files])


def survey_note(recording: Recording, survey: Survey, spots: Iterable[FrameRef], poses: str | None) -> str:
    """What a receipt says of its whole recording, with a digest of each stream's times and poses."""
    frames = Counter(f.stream for block in survey.blocks for f in block.frames if survey.streams[f.stream].camera)
    places = defaultdict(list)
    for spot in spots:
        if spot.time is not None:
            places[spot.stream].append((spot.time, spot.pose and [round(value, 6) for value in spot.pose]))
    note = {"recording": _identity(recording), "cameras": frames, "damage": survey.damage[:20], "poses": poses}
    return json.dumps(note | {"places": {stream: digest(sorted(map(str, some))) for stream, some in places.items()}})


@lru_cache(64)
def is_misplaced(then: str, now: str, stream: str) -> bool:
    """Whether a stream's times or poses differ between two notes. Without the digest, any changed file may mean so."""
    old, new = json.loads(then), json.loads(now)
    if "places" not in old:
        return stream in new["places"] and old["recording"] != new["recording"]
    return old["places"].get(stream) != new["places"].get(stream)


def tally(receipts: Iterable[Receipt]) -> Tally:
    total = Tally()
    for receipt in receipts:
        total.add(Tally(receipt["frames"], rejects=[Reject(*pair) for pair in receipt["rejects"]]))
    return total


class IndexContents:
    """The live receipts that an index has for some input files."""

    def __init__(
        self,
        index: Location,
        version: Version | None,
        inputs: Iterable[Files],
        threads: Threads,
        pending: Sequence[str] = (),
    ) -> None:
        """`pending` names the receipts of unpublished parts that are to count too."""
        files = [key[0] for one in inputs for key in _keys(one)]
        files = sorted(files + [file + ACTIVE for file in files if file.endswith(".bag")])
        wanted = pa.array(files, pa.string())

        def read(name: str) -> list[Receipt]:
            try:
                table = read_table(index / name, _COLUMNS)
            except MissingFileError:
                if name.startswith("pending/"):  # another builder has just published it
                    return []
                raise
            return table.filter(pc.and_(table["live"], pc.is_in(table["file"], wanted))).to_pylist()  # pyright: ignore

        segments = [
            s for s in (version.segments if version and files else ()) if s.first <= files[-1] and files[0] <= s.last
        ]
        self._receipts: dict[tuple[str, int, str], list[Receipt]] = defaultdict(list)
        for receipts in threads.wait(read, [*(segment.receipts.name for segment in segments), *pending]):
            for receipt in receipts:
                self._receipts[receipt["file"], receipt["size"], receipt["version"]].append(receipt)
        self._files = {file for file, _, _ in self._receipts}

    def holds(self, file: str) -> bool:
        return file in self._files

    def of(self, files: Files) -> list[Receipt]:
        """The receipts for these files as they are now."""
        return [receipt for key in _keys(files) for receipt in self._receipts.get(key, ())]

    def known(self, recording: Recording, poses: str | None) -> dict[str, Any] | None:
        """The note of its last survey, if none of its files has changed since, nor the choice of trajectory."""
        notes, identity = map(json.loads, {receipt["survey"] for receipt in self.of(recording)}), _identity(recording)
        return next(
            (note for note in notes if note["recording"] == identity and note.get("poses", poses) == poses), None
        )
