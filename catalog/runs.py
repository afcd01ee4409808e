"""Finding runs."""

import json
import os

from ..ops.errors import InputError
from .tables import Catalog, Row, quote


def latest_runs(catalog: Catalog, condition: str, limit: int) -> list[Row]:
    rows = catalog.sql(
        f"SELECT * FROM runs WHERE {condition} ORDER BY coalesce(finished, started) DESC LIMIT {int(limit)}", ["runs"]
    )
    return [row | {column: json.loads(row[column] or "null") for column in ("settings", "workers")} for row in rows]


def find_run(catalog: Catalog, run_id: str, latest_of: str = "true") -> Row | None:
    """By its id, the start of it, or "latest": the last run that meets the condition `latest_of`."""
    if run_id.isdigit() and os.path.exists(run_id):  # a folder named after its day, as ids start
        return None
    condition = latest_of if run_id == "latest" else f"starts_with(run_id, {quote(run_id)})"
    runs = latest_runs(catalog, condition, 1 if run_id == "latest" else 2)
    if len(runs) > 1:
        raise InputError(f"{run_id}: several runs start like this; give more of the id")
    return runs[0] if runs else None
