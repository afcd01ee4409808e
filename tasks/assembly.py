"""Making the outputs that follow the shards, and clearing away what is left."""

from collections.abc import Iterable, Mapping, Sequence

from ..catalog.manifests import Record
from ..ops.sinks.parts import parts_folder
from ..ops.sinks.sink import PARTS, Output, Sink
from ..ops.sources.changes import has_changed, is_container
from ..ops.sources.recording import Recording, Survey
from ..ops.threads import Threads
from .blame import changed
from .commit import Commit, Target


def assemble(
    recording: Recording,
    sink: Sink,
    survey: Survey,
    finals: list[Output],
    target: Target,
    records: Mapping[str, Record],
    threads: Threads,
) -> list[Record]:
    """A recording that was replaced while its shards were read would come out as a mix of the two."""
    if is_container(recording) and has_changed(recording):
        raise changed(recording)
    made: list[Record] = []
    for output in finals:
        commit = Commit(target, threads)
        sink.finalise(output, survey, lambda name: records[name].tally(), commit)
        made += commit.close()
    return made


def clear_parts(outputs: Iterable[str], target: Target, threads: Threads) -> None:
    """Of outputs that have been made."""
    for name in outputs:
        folder = target.destination / parts_folder(name)
        list(threads.wait(lambda file, folder=folder: (folder / file.name).delete(), list(folder.walk())))
        folder.sweep()
        folder.delete()


def tidy(target: Target, outputs: Sequence[str], threads: Threads) -> None:
    """Clear away what killed processes left of these finished outputs."""
    destination, manifests = target.destination, target.manifests
    if left := {f"{PARTS}/{entry.name.partition('/')[0]}" for entry in (destination / PARTS).walk(hidden=True)}:
        clear_parts([name for name in outputs if parts_folder(name) in left], target, threads)
    if not destination.remote:
        for folder in {name.rpartition("/")[0] for name in outputs}:
            (destination / folder).sweep()
        (destination / PARTS).delete()
    manifests.folder.sweep()
    manifests.compact(threads)
