"""`tapetum report`."""

from dataclasses import dataclass

from ..catalog.findings import FindingsQuery
from ..catalog.runs import find_run
from ..catalog.store import Store
from ..catalog.tables import Catalog, Row, quote
from ..ops.errors import InputError, TapetumError
from ..ops.report import page
from ..ops.report.findings import Findings, Illustration
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.steps import Steps
from .orchestration import orchestrate

_PLACES, _HITS = 4, 3
_MOST_BYTES = 2 << 30  # of an index, and of the logs, that are read for pictures of places


@dataclass(frozen=True)
class ReportResult:
    """Where a report was written, and its summary."""

    run_id: str
    report: str
    summary: list[str]


def _add_places(found: Findings, index: Location) -> None:
    import cv2

    from ..ops.index.contact_sheet import thumbnails
    from ..ops.index.revisits import revisits
    from ..ops.index.versions import latest

    version = latest(index)
    if sum(file.size for file in version.files()) > _MOST_BYTES:
        found.notes.append("The index is too large to open for a report; `tapetum index query --sheet` shows matches.")
        return
    rows = revisits(index, version, found.run["run_id"], _PLACES, _HITS)
    with Threads(usable_cores()) as threads:
        keys = [(spot.source, spot.file, spot.name) for row in rows for spot, _ in row]
        pictures = {
            key: cv2.imencode(".jpg", small)[1].tobytes()
            for key, small in thumbnails(keys, threads, _MOST_BYTES).items()
        }
    for row in rows:
        found.places.append([])
        for rank, (spot, similarity) in enumerate(row):
            caption = (
                f"{f'{similarity:.2f}' if rank else 'Query'} · {spot.source.rpartition('/')[2]}, frame {spot.number}"
            )
            found.places[-1].append(Illustration(caption, pictures.get((spot.source, spot.file, spot.name))))


def _findings(catalog: Catalog, run: Row) -> Findings:
    found = FindingsQuery(catalog, run).full()
    query = f"SELECT uri FROM datasets WHERE run_id = {quote(run['run_id'])} AND kind = 'index' AND role = 'output'"
    for row in catalog.sql(query, ["datasets"]):
        try:
            _add_places(found, locate(row["uri"]))
        except TapetumError as error:
            found.notes.append(f"There are no place matches: {error}")
    return found


def _run(catalog: Catalog, run: str) -> Row:
    if (found := find_run(catalog, run)) is None:
        raise InputError(f"{run}: no such run in {catalog.store.location}; `tapetum catalog ls` lists them")
    return found


def publish_report(store: Store, run_id: str, steps: Steps, *, with_page: bool) -> str | None:
    """A finished run's summary goes to Prefect, and its page into the store."""
    catalog, file = Catalog(store), store.location / f"reports/{run_id}.html"
    if not (with_page or steps.flow_run_id):
        return None
    run = _run(catalog, run_id)
    found = _findings(catalog, run) if with_page else FindingsQuery(catalog, run).brief()
    if with_page:
        file.write(page.html(found))
    steps.describe(page.markdown(found, str(file) if with_page else None))
    return str(file) if with_page else None


def report(
    run: str = "latest", output: PathLike | None = None, *, overwrite: bool = False, store: PathLike | None = None
) -> ReportResult:
    """Write one self-contained HTML page about a run: by default, `report-RUN.html` in the working folder."""
    catalog = Catalog(Store.at(store))
    row = _run(catalog, run)
    file = locate(output or f"report-{row['run_id']}.html")
    if (entry := file.stat()) and not overwrite and not (entry.size and page.MARK in file.read(0, 512)):
        raise InputError(f"{file}: the file exists, and is not a report; choose another name, or pass --overwrite")

    def flow(steps: Steps) -> ReportResult:
        found = steps.run("gather", lambda: _findings(catalog, row), retry=True)
        file.write(page.html(found))
        steps.describe(page.markdown(found, str(file)))
        return ReportResult(row["run_id"], str(file), found.summary())

    return orchestrate("report", {"run": row["run_id"]}, flow, prefect=False)
