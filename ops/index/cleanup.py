"""Deleting the files that no recent version needs."""

import time

from ..storage import Location
from ..threads import Threads
from .batches import Batch
from .files import FOLDERS, OURS, read_table
from .versions import latest, read_version


def delete_unused(index: Location, grace: float, threads: Threads) -> int:
    """Returns the bytes freed. Spared is whatever was made, or was in the current version, within `grace` seconds."""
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
                receipts = read_table(index / segment.receipts.name, ["part", "form", "live"])
                for receipt in receipts.filter(receipts["live"]).group_by(["part", "form"]).aggregate([]).to_pylist():
                    endings = ["local"] if version.form == "final" else ["local", receipt["form"]]
                    needed.update(f"parts/{receipt['part']}.{ending}" for ending in endings)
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

    doomed = [entry for entry in entries if unused(entry.name)]
    list(threads.wait(lambda entry: (index / entry.name).delete(), doomed))
    for folder in FOLDERS:
        (index / folder).sweep()
    return sum(entry.size for entry in doomed)
