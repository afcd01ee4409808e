"""The questions that people ask of the catalog."""

import json

from ..ops.errors import InputError
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads
from .ledger import Ledger
from .manifests import Manifests
from .store import Store
from .tables import Catalog, Row, quote


def _runs(catalog: Catalog, condition: str, limit: int) -> list[Row]:
    rows = catalog.sql(
        f"SELECT * FROM runs WHERE {condition} ORDER BY coalesce(finished, started) DESC LIMIT {int(limit)}", ["runs"]
    )
    return [row | {column: json.loads(row[column] or "null") for column in ("settings", "workers")} for row in rows]


def find_run(catalog: Catalog, run_id: str, latest_of: str = "true") -> Row | None:
    """By its id, the start of it, or "latest": the last run that meets the condition `latest_of`."""
    condition = latest_of if run_id == "latest" else f"starts_with(run_id, {quote(run_id)})"
    runs = _runs(catalog, condition, 1 if run_id == "latest" else 2)
    if len(runs) > 1:
        raise InputError(f"{run_id}: several runs start like this; give more of the id")
    return runs[0] if runs else None


def ls(*, store: PathLike | None = None, limit: int = 20) -> dict[str, list[Row]]:
    """The latest runs, and the latest version of the data sets most recently used."""
    catalog = Catalog(Store.at(store))
    if not catalog.store.exists():
        return {"runs": [], "datasets": []}
    datasets = catalog.sql(
        "SELECT uri, count(DISTINCT version) AS versions, max(recorded) AS recorded, "
        + ", ".join(f"last_value({c} ORDER BY recorded) AS {c}" for c in ("version", "kind", "frames", "bytes"))
        + f" FROM datasets GROUP BY uri ORDER BY 3 DESC LIMIT {int(limit)}",
        ["datasets"],
    )
    return {"runs": _runs(catalog, "true", limit), "datasets": datasets}


def show(what: str, *, store: PathLike | None = None) -> Row:
    """A run (its id, the start of it, or "latest") in full, or a data set's versions by its path."""
    catalog = Catalog(Store.at(store))
    if run := find_run(catalog, what):
        mine = f"WHERE run_id = {quote(run['run_id'])} ORDER BY name"
        metrics = catalog.sql(f"SELECT name, value FROM metrics {mine}", ["metrics"])
        return run | {
            "metrics": {row["name"]: row["value"] for row in metrics},
            "rejects": catalog.sql(f"SELECT name, reason FROM rejects {mine}", ["rejects"]),
            "trials": catalog.sql(
                "SELECT sequence, variant, repeat, ending, coverage, maps, ate_rmse_m, files FROM trials "
                f"WHERE run_id = {quote(run['run_id'])} ORDER BY 1, 2, 3",
                ["trials"],
            ),
        }
    uri = str(locate(what))
    query = f"SELECT * EXCEPT (uri) FROM datasets WHERE uri = {quote(uri)} ORDER BY recorded"
    if versions := catalog.sql(query, ["datasets"]):
        return {"uri": uri, "versions": versions}
    raise InputError(f"{what}: no such run or data set in the catalog; `tapetum catalog ls` lists them")


def sql(query: str, *, store: PathLike | None = None) -> list[Row]:
    """Any SQL query over the tables."""
    return Catalog(Store.at(store)).sql(query)


def _file_lineage(catalog: Catalog, file: Location, version: str | None = None) -> list[Row]:
    """Follow one file back through the manifests, for as long as each input is still as it was read."""
    entry = file.stat()
    if entry is None or version not in (None, entry.version):
        return []
    folder = file
    with Threads(1) as threads:
        while folder != folder.parent:
            folder = folder.parent
            name = file.relative_to(folder) or ""
            ledger = Ledger(folder, [entry._replace(name=name)], Manifests(catalog.store.manifests(folder)), threads)
            if (record := ledger.maker(name)) and (run := find_run(catalog, record.run_id)):
                step = run | {"file": str(file), "sha256": record.sha256, "input": record.input}
                return [step, *_file_lineage(catalog, locate(record.input), record.input_version)]
    return []


def lineage(what: str, *, store: PathLike | None = None) -> list[Row]:
    """The runs behind an output file, a data set or a run, from the last back to the first."""
    catalog = Catalog(Store.at(store))
    chain: list[Row] = []
    if (run := find_run(catalog, what)) is None:
        if chain := _file_lineage(catalog, locate(what)):
            return chain
        if locate(what).stat() is None:
            run = next(iter(_runs(catalog, _made(str(locate(what))), 1)), None)
    while run is not None:
        chain.append(run)
        earlier = f"{_made(run['source'] or '')} AND started < {quote(run['started'].isoformat())}"
        run = next(iter(_runs(catalog, earlier, 1)), None)
    if not chain:
        raise InputError(f"{what}: no run in the catalog made this as it now is; see `tapetum catalog ls`")
    return chain


def _made(uri: str) -> str:
    return f"output = {quote(uri)} AND output_version IS NOT NULL"
