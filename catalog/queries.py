"""The questions that people ask of the catalog."""

from ..ops.errors import InputError
from ..ops.storage import PathLike, locate
from .lineage import lineage
from .runs import find_run, latest_runs
from .store import Store
from .tables import Catalog, Row, quote

__all__ = ["lineage", "ls", "show", "sql"]


def ls(*, store: PathLike | None = None, limit: int = 20) -> dict[str, list[Row]]:
    """The latest runs, and the latest version of the data sets most recently used."""
    catalog = Catalog(Store.at(store))
    if not catalog.store.exists():
        return {"runs": [], "datasets": []}
    datasets = catalog.sql(
        "SELECT uri, count(DISTINCT version) AS versions, max(recorded) AS recorded, "
        + ", ".join(f"last_value({c} ORDER BY recorded) AS {c}" for c in ("version", "kind", "frames", "bytes"))
        + " FROM datasets GROUP BY uri HAVING last_value(role ORDER BY recorded) != 'removed'"
        + f" ORDER BY 3 DESC LIMIT {int(limit)}",
        ["datasets"],
    )
    return {"runs": latest_runs(catalog, "true", limit), "datasets": datasets}


def show(what: str, *, store: PathLike | None = None) -> Row:
    """A run (its id, the start of it, or "latest") in full, or a data set's versions by its path."""
    catalog = Catalog(Store.at(store))
    if run := find_run(catalog, what):

        def rows(table: str, columns: str) -> list[Row]:
            query = f"SELECT {columns} FROM {table} WHERE run_id = {quote(run['run_id'])} ORDER BY {columns}"
            return catalog.sql(query, [table])

        return run | {
            "metrics": {row["name"]: row["value"] for row in rows("metrics", "name, value")},
            "rejects": rows("rejects", "name, reason"),
            "logs": rows("logs", "log, stage, status, frames, reason"),
            "trials": rows("trials", "sequence, variant, repeat, ending, coverage, maps, ate_rmse_m, files"),
        }
    uri = str(locate(what))
    query = f"SELECT * EXCEPT (uri) FROM datasets WHERE uri = {quote(uri)} ORDER BY recorded"
    if versions := catalog.sql(query, ["datasets"]):
        return {"uri": uri, "versions": versions}
    raise InputError(f"{what}: no such run or data set in the catalog; `tapetum catalog ls` lists them")


def sql(query: str, *, store: PathLike | None = None) -> list[Row]:
    """Any SQL query over the tables."""
    return Catalog(Store.at(store)).sql(query)
