"""Finding enhanced data that the catalog already knows."""

from ..catalog.manifests import Manifests
from ..catalog.store import Store
from ..catalog.tables import Catalog, quote
from ..ops.enhance.models import Model
from ..ops.errors import InputError
from ..ops.sources import open_source
from ..ops.storage import Location, locate
from ..ops.threads import Threads
from .commit import Target
from .destination import Destination
from .job import Settings, no_progress
from .plan import Planner


def find_enhanced(store: Store, source: Location, model: Model, threads: Threads) -> Location | None:
    """An earlier output of this source that is whole and up to date. Nothing is written to it."""
    same_model = f"weights_sha256 = {quote(model.sha256)}" if model.sha256 else f"model = {quote(model.name)}"
    query = (
        "SELECT output, max(started) AS latest FROM runs WHERE command = 'enhance' AND output_version IS NOT NULL "
        f"AND source = {quote(str(source))} AND {same_model} GROUP BY output ORDER BY latest DESC LIMIT 5"
    )
    for row in Catalog(store).sql(query, ["runs"]):
        try:
            found, output = open_source(source), locate(row["output"])
            destination = Destination.of(source, output)
            manifests = Manifests(store.manifests(destination.folder))
            planner = Planner(
                model, Settings(upgrade=True), destination, destination.ledger(manifests, threads, overwrite=False)
            )
            if not planner.plan(
                found, Target("", found.root, destination.folder, manifests), threads, no_progress
            ).work:
                return output
        except InputError:
            continue  # edited, moved or out of reach
    return None
