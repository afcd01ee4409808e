"""Where a run may write, and the refusals that keep users' files safe."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from ..catalog.ledger import Ledger
from ..catalog.manifests import Manifests
from ..ops.codecs.image_file import suffix
from ..ops.errors import InputError, RecordingError
from ..ops.sinks.sink import PARTS, Output
from ..ops.sources import FORMATS
from ..ops.sources.changes import ACTIVE
from ..ops.storage import Entry, Location, is_hidden
from ..ops.threads import Threads

_FILE_ENDINGS = (*chain.from_iterable(FORMATS.values()), ".zstd")


def _check_links(source: Location, output: Location) -> None:
    """A symbolic link in either may lead into the other, or to where one in the other leads."""
    reached = [(f"{target}/", link, True) for link, target in [(str(source), source), *source.links()]]
    reached += [(f"{target}/", link, False) for link, target in [(str(output), output), *output.links()]]
    holders: dict[bool, tuple[str, str]] = {}  # for each side, the outermost place that the walk is within
    for place, link, read in sorted(reached):
        if (other := holders.get(not read)) and place.startswith(other[0]):
            culprit = link if link not in (str(source), str(output)) else other[1]
            raise InputError(
                f"{culprit}: this link joins the output to its source; remove it, or choose another output"
            )
        if not (read in holders and place.startswith(holders[read][0])):
            holders[read] = place, link


def check_apart(source: Location, output: Location, store: Location) -> None:
    if output.relative_to(source) is not None:
        raise InputError(f"{output}: the output lies inside its source; choose a folder outside {source}")
    if source.relative_to(output) is not None:
        raise InputError(f"{output}: the output holds its own source; choose another folder")
    _check_links(source, output)
    for role, folder in (("source", source), ("output", output)):
        if (inside := store.relative_to(folder)) is not None and not is_hidden(inside):
            raise InputError(f"{store}: the store lies inside the {role}; choose a --store outside {folder}")


@dataclass(frozen=True)
class Destination:
    """A folder, or one named file in a folder that may hold anything else."""

    folder: Location
    file: str | None
    source: Location  # whose outputs it holds

    @classmethod
    def of(cls, source: Location, output: Location) -> "Destination":
        if source.stat() and output.name.lower().endswith(_FILE_ENDINGS):
            return cls(output.parent, output.name, source)
        if output.stat():
            raise InputError(f"{output}: this is a file, and the output is a folder; choose another name")
        return cls(output, None, source)

    def place(self, outputs: list[Output]) -> list[Output]:
        """Give the one output the name that the user chose."""
        if self.file is None:
            return outputs
        endings = {suffix(name).replace("jpeg", "jpg") for name in (self.file, *(output.name for output in outputs))}
        if len(outputs) != 1 or len(endings) != 1:
            remedy = f"end its name in {suffix(outputs[0].name)}, or " if len(outputs) == 1 else ""
            raise InputError(f"{self.folder / self.file}: the output is not of this kind; {remedy}name a folder")
        return [outputs[0]._replace(name=self.file)]

    def is_ours(self, name: str, ledger: Ledger) -> bool:
        """Whether the file is as it was made from this source."""
        maker = ledger.maker(name)
        return maker is not None and f"{maker.input.removesuffix(ACTIVE)}/".startswith(
            f"{str(self.source).removesuffix(ACTIVE)}/"
        )

    def guard(self, outputs: list[Output], ledger: Ledger) -> list[Output]:
        """Refuses outputs that would replace anything else, and has the rest checked again as they are written."""
        guarded = []
        for output in outputs:
            if (found := ledger.files.get(output.name)) and not self.is_ours(output.name, ledger):
                if maker := ledger.maker(output.name):
                    remedy = "choose another output, or pass --overwrite"
                    raise InputError(f"{self.folder / output.name}: this was made from {maker.input}; {remedy}")
                raise RecordingError(
                    f"{self.folder / output.name}: not as Tapetum wrote it; move it, then pass --retry"
                )
            # On S3, a request for every new file would cost more than the little that it could catch.
            guarded.append(
                output._replace(replaces=found or (None if self.folder.remote else Entry(output.name, 0, "")))
            )
        return guarded

    def ledger(
        self, manifests: Manifests, threads: Threads, *, overwrite: bool, files: Iterable[Entry] | None = None
    ) -> Ledger:
        """`files` are the folder's, if they have been listed already."""
        parts = [file._replace(name=f"{PARTS}/{file.name}") for file in (self.folder / PARTS).walk()]
        if files is None:
            files = filter(None, [(self.folder / self.file).stat()]) if self.file else self.folder.walk()
        ledger = Ledger(self.folder, chain(parts, files), manifests, threads)
        strangers = [name for name in ledger.strangers() if not name.startswith(PARTS)]
        if strangers and not overwrite:
            name, more = strangers[0], f" (and {len(strangers) - 1} more)" if strangers[1:] else ""
            cause = "was edited after Tapetum wrote it" if ledger.was_ours(name) else "was not written by Tapetum"
            raise InputError(
                f"{self.folder / name}{more}: this file {cause}, by the records of this store; "
                "move it, choose another output, or pass --overwrite"
            )
        if ledger.recognised:
            manifests.write(ledger.recognised)
        return ledger
