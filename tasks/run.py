"""A run's rows in the catalog, from its start to its end."""

import hashlib
import json
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from ..catalog.store import Store
from ..catalog.tables import Catalog
from ..ops.errors import TapetumError
from ..ops.metrics.samples import Sample
from ..ops.release import VERSION

_PICTURES = 24  # a run


class Run:
    """A command's run, as it is recorded."""

    def __init__(self, catalog: Catalog, command: str, settings: Mapping[str, Any], columns: Mapping[str, Any]) -> None:
        started = datetime.now(UTC)
        self.id = f"{started:%Y%m%d-%H%M%S}-{started.microsecond // 1000:03}{secrets.token_hex(3)}"
        self._catalog, self._clock, self._pictures = catalog, time.monotonic(), 0
        self._row = {
            "run_id": self.id,
            "command": command,
            "started": started,
            "settings": json.dumps(settings, sort_keys=True),
            "tapetum_version": VERSION,
            **columns,
        }
        catalog.create()
        catalog.append("runs", [self._row | {"status": "running"}])

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._clock

    def amend(self, settings: Mapping[str, Any], **columns: Any) -> None:
        """Add what has been learnt since the start, so that it is on record even if the run is killed."""
        merged = json.loads(self._row["settings"]) | dict(settings)
        self._row |= columns | {"settings": json.dumps(merged, sort_keys=True)}
        self._catalog.append("runs", [self._row | {"status": "running"}])

    def log(self, table: str, rows: list[dict[str, Any]]) -> None:
        stamp = {"run_id": self.id, "recorded": datetime.now(UTC)}
        self._catalog.append(table, (stamp | row for row in rows))

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        self.log("metrics", [{"name": name, "value": float(value)} for name, value in metrics.items()])

    def log_samples(self, samples: Sequence[Sample]) -> None:
        """The pictures of the first few logs go into the store, for the run's report."""
        rows, pictured = [], Counter[str]()
        each = 3 if len({sample.log for sample in samples}) <= _PICTURES // 3 else 1
        for sample in sorted(samples, key=lambda sample: (sample.log, sample.number)):
            name = None
            if sample.picture and self._pictures < _PICTURES and pictured[sample.log] < each:
                name = f"reports/{self.id}/{self._pictures}.jpg"
                (self._catalog.store.location / name).write(sample.picture)
                self._pictures, pictured[sample.log] = self._pictures + 1, pictured[sample.log] + 1
            rows.append(sample._asdict() | {"picture": name})
        self.log("samples", rows)

    def finish(self, status: str, **columns: Any) -> None:
        """The last write of a run."""
        self._catalog.append("runs", [self._row | columns | {"status": status, "finished": datetime.now(UTC)}])


@contextmanager
def recorded_run(
    store: Store, command: str, settings: Mapping[str, Any], *, weights: bytes | None = None, **columns: Any
) -> Iterator[Run]:
    """The body calls `finish`. If it raises, the run is recorded as failed or interrupted."""
    sha256 = weights and hashlib.sha256(weights).hexdigest()
    run = Run(Catalog(store), command, settings, columns | {"weights_sha256": sha256})
    try:
        if weights:
            store.keep_weights(weights)
        yield run
    except BaseException as error:
        with suppress(TapetumError):  # the first error is the one to report
            # Only our own messages are known to be free of credentials.
            message = str(error) if isinstance(error, TapetumError) else type(error).__name__
            run.finish("failed" if isinstance(error, Exception) else "interrupted", error=message)
        raise
