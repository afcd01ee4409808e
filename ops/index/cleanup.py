"""Finding the files that no recent version needs."""

import time

import pyarrow.compute as pc

from ..describe.described import BYTES
from ..storage import Entry, Location
from ..threads import Threads
from .batches import Batch
from .files import FOLDERS, OURS, read_table
from .versions import Segment, Version, latest, read_version


def parts_of(index: Location, version: Version, segment: Segment) -> dict[str, tuple[int, int]]:
    """The files of records that a segment's frames need, each with its records' size and least number."""
    receipts, needed = read_table(index / segment.receipts.name, ["part", "form", "live", "slot", "rows", "record"]), {}
    receipts = receipts.append_column("end", pc.add(receipts["slot"], receipts["rows"]))  # pyright: ignore
    parts = receipts.filter(receipts["live"]).group_by(["part", "form", "record"]).aggregate([("end", "max")])
    for part in filter(lambda part: part["end_max"], parts.to_pylist()):
        sizes = {"local": BYTES} if version.models.local_features else {}
        sizes |= {} if version.form == "final" else {part["form"]: part["record"]}
        needed |= {f"parts/{part['part']}.{ending}": (size, part["end_max"]) for ending, size in sizes.items()}
    return needed


def unused_files(index: Location, grace: float) -> list[Entry]:
    """Spared is whatever was made, or was in the current version, within `grace` seconds."""
    horizon = time.time() - grace
    # Listed in the order that files move through, so that one on its way is seen in at least one place.
    entries = list(index.walk())
    waiting = {batch.frames_name.removesuffix(".parquet") for batch in Batch.pending(index)}
    version = latest(index)
    present, needed, read = {entry.name for entry in entries}, set(), set()
    while True:
        needed.update(file.name for file in version.files())
        for segment in version.segments:
            if (segment.receipts, version.form) not in read:
                read.add((segment.receipts, version.form))
                needed.update(parts_of(index, version, segment))
        if version.published <= horizon or not version.number:
            break
        earlier = read_version(index, version.number - 1)
        if not {file.name for file in earlier.files()} <= present:
            break  # a shorter grace has cleared it away already
        version = earlier

    def unused(name: str) -> bool:
        match = OURS.fullmatch(name)
        spared = name in needed or name.partition(".")[0] in waiting or name.startswith("pending/")
        return match is not None and not spared and int(match["born"], 16) / 1e9 < horizon

    return [entry for entry in entries if unused(entry.name)]


def delete_unused(index: Location, grace: float, threads: Threads) -> int:
    """Returns the bytes freed."""
    doomed = unused_files(index, grace)
    list(threads.wait(lambda entry: (index / entry.name).delete(), doomed))
    for folder in FOLDERS:
        (index / folder).sweep()
    return sum(entry.size for entry in doomed)
