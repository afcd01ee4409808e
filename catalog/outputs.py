"""The outputs that the catalog knows, and has not been told are gone."""

from typing import NamedTuple

from ..ops.storage import Location, locate
from .manifests import Manifests
from .store import Store
from .tables import Catalog

# A schedule's versions are in `logs` as well, in case their run was killed before it recorded them as data sets.
_QUERY = """
SELECT uri, last_value(kind ORDER BY recorded) AS kind, last_value(version ORDER BY recorded) AS version FROM (
    SELECT uri, kind, role, version, recorded FROM datasets WHERE role != 'input'
    UNION ALL SELECT output || '/' || version, stage, 'output', version, recorded FROM logs_log
        WHERE stage IN ('enhance', 'index') AND status IN ('done', 'partial')
    UNION ALL SELECT output, 'weights', 'output', weights_sha256, finished FROM runs
        WHERE starts_with(command, 'train') AND status = 'done'
) GROUP BY uri HAVING last_value(role ORDER BY recorded) = 'output' ORDER BY uri
"""


class KnownOutput(NamedTuple):
    """A data set, index or weights file that a run made."""

    location: Location
    kind: str  # index, weights, or a kind of data set
    version: str

    def is_gone(self) -> bool:
        return self.location.stat() is None and next(self.location.walk(), None) is None

    def written_in(self, store: Store) -> tuple[Location, str | None, Manifests]:
        """The folder whose manifests tell of a data set, and its name there if it is a single file."""
        own = store.manifests(self.location)
        if next(own.walk(), None):
            return self.location, None, Manifests(own)
        return self.location.parent, self.location.name, Manifests(store.manifests(self.location.parent))


def is_near(place: Location, path: Location | None) -> bool:
    """Whether one holds the other."""
    return path is None or place.relative_to(path) is not None or path.relative_to(place) is not None


def known_outputs(catalog: Catalog, path: Location | None) -> list[KnownOutput]:
    """At the addresses that were recorded, though a link there may since have been made to lead elsewhere."""
    rows = catalog.sql(_QUERY, ["datasets", "logs", "runs"])
    outputs = (KnownOutput(locate(row["uri"], follow_links=False), row["kind"], row["version"]) for row in rows)
    return [known for known in outputs if is_near(known.location, path)]


def schedule_outputs(catalog: Catalog, path: Location | None) -> list[Location]:
    rows = catalog.sql("SELECT DISTINCT output FROM logs_log ORDER BY 1", ["logs"])
    return [output for row in rows if is_near(output := locate(row["output"], follow_links=False), path)]
