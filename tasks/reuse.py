"""Finding enhanced data that the catalog already knows."""

from collections.abc import Iterator
from contextlib import suppress

from ..catalog.manifests import Manifests
from ..catalog.store import Store
from ..catalog.tables import Catalog, quote
from ..ops.enhance.models import Model
from ..ops.errors import InputError
from ..ops.options import TransformOptions
from ..ops.sources import find_recordings, open_source
from ..ops.sources.changes import ACTIVE
from ..ops.storage import Location, locate
from ..ops.threads import Threads
from .commit import Target
from .destination import Destination
from .pipeline import survey_recording
from .stage import Work
from .stages.transform import Transform

_TRIED = 8  # of the latest outputs


def _candidates(store: Store, source: Location, model: Model) -> Iterator[tuple[Location, Location]]:
    """The sources and outputs of runs and schedules that had this model, and this source or a folder that holds it."""
    same_model = f"weights_sha256 = {quote(model.sha256)}" if model.sha256 else f"model = {quote(model.name)}"
    query = (
        "SELECT source, CASE command WHEN 'enhance' THEN output ELSE output || '/' || output_version END AS made, "
        "max(started) AS latest FROM runs WHERE command IN ('enhance', 'reprocess') AND output_version IS NOT NULL "
        f"AND starts_with({quote(f'{source}/')}, source || '/') AND {same_model} "
        f"GROUP BY 1, 2 ORDER BY latest DESC LIMIT {_TRIED}"
    )
    return ((locate(row["source"]), locate(row["made"])) for row in Catalog(store).sql(query, ["runs"]))


def _is_whole(
    store: Store, source: Location, origin: Location, output: Location, model: Model, threads: Threads
) -> bool:
    found, destination = open_source(source), Destination.of(origin, output)
    recordings, root = found.recordings, found.root
    if origin != source:  # its files were named from there
        root, below = origin, found.root.relative_to(origin)
        recordings = find_recordings(
            root, (one._replace(name=f"{below}/{one.name}".lstrip("/")) for one in found.files)
        )
    manifests = Manifests(store.manifests(destination.folder))
    target = Target("", root, destination.folder, manifests, model.algorithm)
    ledger = destination.ledger(manifests, threads, overwrite=True)
    stage = Transform("enhance", model, TransformOptions(upgrade=True), destination, target, ledger, threads)
    stage.begin(works := [Work(recording, {stage.name}) for recording in recordings])
    for work in works:
        if not stage.is_done(work):
            work.survey, work.chosen, _ = survey_recording(work.recording, (), False, {}, threads)
        stage.plan(work)
    return bool(works) and all(map(stage.is_whole, works))


def find_enhanced(store: Store, source: Location, model: Model, threads: Threads) -> Location | None:
    """An earlier output of this source that is whole and up to date. Nothing is written to it."""
    for origin, output in _candidates(store, source, model):
        with suppress(InputError):  # edited, moved or out of reach
            if _is_whole(store, source, origin, output, model, threads):
                return output / (source.relative_to(origin) or "").removesuffix(ACTIVE)
    return None
