"""What has become of each log of a schedule: the `logs` table, which lets a run pass over finished logs unopened."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..ops.storage import Location
from .tables import Catalog, quote

Status = Literal["done", "partial", "skipped", "uploading", "set aside", "removed"]
GRAVEST_FIRST = ("set aside", "uploading", "partial", "done", "skipped", "removed")
MADE = ("done", "partial")


@dataclass(frozen=True)
class Outcome:
    """Of one stage on one log."""

    log: str
    identity: str
    stage: str  # enhance, index, slam raw or slam enhanced
    version: str
    status: Status
    reason: str | None = None
    frames: int = 0  # rejected ones too
    written: int = 0
    rejected: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    seconds: float = 0  # its share of the time on the clock
    coverage: float | None = None
    ate_rmse_m: float | None = None
    witness: str | None = None  # a digest that changes if the result is removed
    algorithm: int | None = None  # the enhancer's, where the result depends on it; rows without one are of the first


class Logbook:
    """The latest outcome of each log and stage of one schedule."""

    def __init__(self, catalog: Catalog, output: Location) -> None:
        columns = ", ".join(Outcome.__annotations__)
        query = (
            f"SELECT {columns} FROM (SELECT *, row_number() OVER (PARTITION BY log, stage, version ORDER BY recorded "
            f"DESC) AS rank FROM logs_log WHERE output = {quote(str(output))}) WHERE rank = 1 ORDER BY recorded"
        )
        self.latest: dict[tuple[str, str], Outcome] = {}  # by log and version
        self._made: set[tuple[str, str]] = set()
        self.note(Outcome(**row) for row in (catalog.sql(query, ["logs"]) if catalog.store.exists() else ()))

    def note(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.latest[outcome.log, outcome.version] = outcome
            if outcome.status in MADE:
                self._made.add((outcome.log, outcome.stage))

    def was_made(self, log: str, stage: str) -> bool:
        """In any version."""
        return (log, stage) in self._made

    def made(self, version: str) -> set[str]:
        """The logs that have a result in this version."""
        return {log for (log, own), outcome in self.latest.items() if own == version and outcome.status in MADE}
