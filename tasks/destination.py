"""Where a run may write, and the refusals that keep users' files safe."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from ..catalog.ledger import Ledger
from ..catalog.manifests import Manifests
from ..ops.codecs.image_file import suffix
from ..ops.errors import InputError
from ..ops.sinks.sink import PARTS, Output
from ..ops.sources import FORMATS
from ..ops.storage import Entry, Location, is_hidden
from ..ops.threads import Threads

_FILE_ENDINGS = (*chain.from_iterable(FORMATS.values()), ".zstd")


def check_apart(source: Location, output: Location, store: Location) -> None:
    if output.relative_to(source) is not None:
        raise InputError(f"{output}: the output lies inside its source; choose a folder outside {source}")
    if source.relative_to(output) is not None:
        raise InputError(f"{output}: the output holds its own source; choose another folder")
    for role, folder in (("source", source), ("output", output)):
        if (inside := store.relative_to(folder)) is not None and not is_hidden(inside):
            raise InputError(f"{store}: the store lies inside the {role}; choose a --store outside {folder}")


@dataclass(frozen=True)
class Destination:
    """A folder, or one named file in a folder that may hold anything else."""

    folder: Location
    file: str | None

    @classmethod
    def of(cls, source: Location, output: Location) -> "Destination":
        if source.stat() and output.name.lower().endswith(_FILE_ENDINGS):
            return cls(output.parent, output.name)
        if output.stat():
            raise InputError(f"{output}: this is a file, and the output is a folder; choose another name")
        return cls(output, None)

    def place(self, outputs: list[Output]) -> list[Output]:
        """Give the one output the name that the user chose."""
        if self.file is None:
            return outputs
        endings = {suffix(name).replace("jpeg", "jpg") for name in (self.file, *(output.name for output in outputs))}
        if len(outputs) != 1 or len(endings) != 1:
            remedy = f"end its name in {suffix(outputs[0].name)}, or " if len(outputs) == 1 else ""
            raise InputError(f"{self.folder / self.file}: the output is not of this kind; {remedy}name a folder")
        return [outputs[0]._replace(name=self.file)]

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
