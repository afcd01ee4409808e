"""Writing outputs so that a crash at any moment loses nothing: intent, then files, then manifest."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..catalog.ledger import sha256_of
from ..catalog.manifests import Manifests, Record
from ..ops.errors import InputError
from ..ops.sinks.sink import Output, Tally
from ..ops.storage import Location
from ..ops.threads import Threads

_GROUP_FILES, _GROUP_BYTES = 64, 16 << 20  # written under one intent


@dataclass(frozen=True)
class Target:
    """Where a run's outputs and their manifests go."""

    run_id: str
    source: Location  # the folder that inputs are named from
    destination: Location
    manifests: Manifests
    algorithm: int = 1  # of the treatment


class Commit:
    """The publisher of one shard, or of one finalised output."""

    def __init__(self, target: Target, threads: Threads) -> None:
        self._target, self._threads = target, threads
        self._group: list[tuple[Output, Record, bytes]] = []
        self._intents: list[Location] = []
        self._records: list[Record] = []

    def _record(self, output: Output, sha256: str | None, size: int, tally: Tally) -> Record:
        return Record(
            name=output.name,
            key=output.key,
            sha256=sha256,
            size=size,
            version=None,
            run_id=self._target.run_id,
            input=f"{self._target.source}/{output.input.name}",
            input_size=output.input.size,
            input_version=output.input.version,
            frames=tally.frames,
            copied=tally.copied,
            rejects=tuple(tally.rejects),
            damage=tuple(tally.damage),
            algorithm=self._target.algorithm,
        )

    def put(self, output: Output, data: bytes | None, tally: Tally) -> None:
        if data is None:
            self._records.append(self._record(output, None, 0, tally)._replace(version=""))
            return
        self._group.append((output, self._record(output, hashlib.sha256(data).hexdigest(), len(data), tally), data))
        if len(self._group) >= _GROUP_FILES or sum(record.size for _, record, _ in self._group) >= _GROUP_BYTES:
            self._flush()

    def _check_unedited(self, output: Output, record: Record) -> None:
        """The user may have saved a file here since the run was planned. An earlier try of this job may have, too."""
        file = self._target.destination / output.name
        if output.replaces is None or (found := file.stat()) is None or found[1:] == output.replaces[1:]:
            return
        if sha256_of(file) != record.sha256:
            raise InputError(f"{file}: this file was saved while the run was at work; move it, or pass --overwrite")

    def _flush(self) -> None:
        def write(pending: tuple[Output, Record, bytes]) -> Record:
            output, record, data = pending
            self._check_unedited(output, record)
            return record._replace(version=(self._target.destination / record.name).write(data).version)

        if group := self._group:
            self._group = []
            self._intents.append(self._target.manifests.write((record for _, record, _ in group), "intent"))
            remote = self._target.destination.remote
            self._records += self._threads.wait(write, group) if remote else map(write, group)

    @contextmanager
    def build(self, output: Output, tally: Tally) -> Iterator[Path]:
        file = self._target.destination / output.name
        with file.scratch() as path:
            yield path
            with path.open("rb") as stream:
                sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
            record = self._record(output, sha256, path.stat().st_size, tally)
            self._intents.append(self._target.manifests.write([record], "intent"))
            self._check_unedited(output, record)
            self._records.append(record._replace(version=file.adopt(path).version))

    def close(self) -> list[Record]:
        self._flush()
        if self._records:
            self._target.manifests.write(self._records)
        for intent in self._intents:
            intent.delete()
        return self._records
