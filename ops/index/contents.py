"""What an index already holds of some input files."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import MissingFileError
from ..keys import digest
from ..sinks.sink import Reject, Tally
from ..sources.recording import Recording, Survey
from ..storage import Entry, Location
from ..threads import Threads
from .files import read_table
from .versions import Version

Receipt = dict[str, Any]
_COLUMNS = ["file", "size", "version", "stream", "blocks", "frames", "rows", "rejects", "survey", "live"]


class Files(Protocol):
    @property
    def root(self) -> Location: ...
    @property
    def files(self) -> list[Entry]: ...


def _keys(files: Files) -> Iterator[tuple[str, int, str]]:
    root = str(files.root)
    return ((f"{root}/{file.name}", file.size, file.version) for file in files.files)


def _identity(recording: Recording) -> str:
    return digest([(file.size, file.version) for file in recording.files])


def survey_note(recording: Recording, survey: Survey) -> str:
    """What a receipt says of its whole recording."""
    frames = Counter(f.stream for block in survey.blocks for f in block.frames if survey.streams[f.stream].camera)
    return json.dumps({"recording": _identity(recording), "cameras": frames, "damage": survey.damage[:20]})


def tally(receipts: Iterable[Receipt]) -> Tally:
    total = Tally()
    for receipt in receipts:
        total.add(Tally(receipt["frames"], rejects=[Reject(*pair) for pair in receipt["rejects"]]))
    return total


class Contents:
    def __init__(
        self,
        index: Location,
        version: Version | None,
        inputs: Iterable[Files],
        threads: Threads,
        pending: Sequence[str] = (),
    ) -> None:
        """`pending` names the receipts of unpublished parts that are to count too."""
        files = sorted(key[0] for one in inputs for key in _keys(one))
        wanted = pa.array(files, pa.string())

        def read(name: str) -> list[Receipt]:
            try:
                table = read_table(index / name, _COLUMNS)
            except MissingFileError:
                if name.startswith("pending/"):  # another builder has just published it
                    return []
                raise
            return table.filter(pc.and_(table["live"], pc.is_in(table["file"], wanted))).to_pylist()  # pyright: ignore

        segments = [s for s in (version.segments if version else ()) if s.first <= files[-1] and files[0] <= s.last]
        self._receipts: dict[tuple[str, int, str], list[Receipt]] = defaultdict(list)
        for receipts in threads.wait(read, [*(segment.receipts.name for segment in segments), *pending]):
            for receipt in receipts:
                self._receipts[receipt["file"], receipt["size"], receipt["version"]].append(receipt)

    def of(self, files: Files) -> list[Receipt]:
        """The receipts for these files as they are now."""
        return [receipt for key in _keys(files) for receipt in self._receipts.get(key, ())]

    def known(self, recording: Recording) -> dict[str, Any] | None:
        """The note of its last survey, if none of its files has changed since."""
        notes, identity = map(json.loads, {receipt["survey"] for receipt in self.of(recording)}), _identity(recording)
        return next((note for note in notes if note["recording"] == identity), None)
