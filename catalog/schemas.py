"""The catalog's tables. Rows are only ever appended; queries see each table through a view."""

from collections.abc import Collection

import pyarrow as pa

_TEXT, _COUNT, _TIME = pa.string(), pa.int64(), pa.timestamp("us", "UTC")

TABLES = {
    "runs": pa.schema(
        {
            "run_id": _TEXT,
            "command": _TEXT,
            "status": _TEXT,
            "started": _TIME,
            "finished": _TIME,
            "source": _TEXT,
            "source_version": _TEXT,
            "output": _TEXT,
            "output_version": _TEXT,
            "model": _TEXT,
            "weights_sha256": _TEXT,
            "settings": _TEXT,
            "tapetum_version": _TEXT,
            "executor": _TEXT,
            "workers": _TEXT,
            "flow_run_id": _TEXT,
            "total": _COUNT,
            "written": _COUNT,
            "reused": _COUNT,
            "rejected": _COUNT,
            "copied": _COUNT,
            "error": _TEXT,
        }
    ),
    "datasets": pa.schema(
        {
            "uri": _TEXT,
            "version": _TEXT,
            "run_id": _TEXT,
            "role": _TEXT,
            "kind": _TEXT,
            "files": _COUNT,
            "bytes": _COUNT,
            "frames": _COUNT,
            "recorded": _TIME,
        }
    ),
    "metrics": pa.schema({"run_id": _TEXT, "name": _TEXT, "value": pa.float64()}),
    "rejects": pa.schema({"run_id": _TEXT, "source": _TEXT, "name": _TEXT, "reason": _TEXT}),
    "trials": pa.schema(
        {
            **dict.fromkeys(("run_id", "sequence", "variant"), _TEXT),
            "repeat": _COUNT,
            **dict.fromkeys(("ending", "outcome"), _TEXT),
            **dict.fromkeys(("coverage", "ate_rmse_m", "ate_median_m", "ate_max_m"), pa.float64()),
            **dict.fromkeys(("rpe_rmse_m", "rpe_rmse_deg", "scale", "matched_share", "seconds"), pa.float64()),
            **dict.fromkeys(("maps", "poses", "matched"), _COUNT),
            **dict.fromkeys(("engine", "build", "sensor", "source", "source_version", "input"), _TEXT),
            **dict.fromkeys(("weights_sha256", "yardstick", "files"), _TEXT),
        }
    ),
    "baselines": pa.schema(
        {
            **dict.fromkeys(("baseline", "sequence", "variant", "trials_run_id", "run_id"), _TEXT),
            "trials": _COUNT,
            "recorded": _TIME,
        }
    ),
    "logs": pa.schema(
        {
            **dict.fromkeys(("run_id", "output", "log", "identity", "stage", "version", "status", "reason"), _TEXT),
            **dict.fromkeys(("frames", "written", "rejected", "bytes_read", "bytes_written"), _COUNT),
            **dict.fromkeys(("seconds", "coverage", "ate_rmse_m"), pa.float64()),
            "witness": _TEXT,
            "recorded": _TIME,
            "algorithm": _COUNT,
        }
    ),
    "samples": pa.schema(
        {
            **dict.fromkeys(("run_id", "log", "stream", "name"), _TEXT),
            **dict.fromkeys(("number", "time"), _COUNT),
            **dict.fromkeys(("brightness_before", "brightness_after"), pa.float64()),
            **dict.fromkeys(("features_before", "features_after"), _COUNT),
            "picture": _TEXT,
            "detail": pa.float64(),
        }
    ),
}

# The views make appends idempotent: a row written twice is seen once, and a run's end replaces its start.
VIEWS = {name: f"SELECT DISTINCT * FROM {name}_log" for name in TABLES} | {
    "runs": "SELECT * EXCEPT (rank) FROM (SELECT *, row_number() OVER "
    "(PARTITION BY run_id ORDER BY finished DESC NULLS LAST, length(settings) DESC) AS rank FROM runs_log) "
    "WHERE rank = 1"
}


def select_all(name: str, stored: Collection[str] = ()) -> str:
    """A query for a table's rows with all of today's columns. `stored` are those that the store's table has so far."""
    kinds = {_TEXT: "VARCHAR", _COUNT: "BIGINT", _TIME: "TIMESTAMP", pa.float64(): "DOUBLE"}
    columns = (
        f'"{field.name}"' if field.name in stored else f'CAST(NULL AS {kinds[field.type]}) AS "{field.name}"'
        for field in TABLES[name]
    )
    return f"SELECT {', '.join(columns)} {f'FROM {name}_stored' if stored else 'WHERE false'}"
