"""Gathering what the catalog knows of a run, for its report."""

from collections import defaultdict
from contextlib import suppress

from ..ops.errors import MissingFileError
from ..ops.report.findings import Findings, Illustration
from ..ops.report.verdict import LogFigures, SlamFigures
from ..ops.sensor.notes import sensor_notes
from ..ops.slam.summary import summarise
from .logbook import GRAVEST_FIRST
from .tables import Catalog, Row, quote

_CHARTS, _TREND, _REASONS = 12, 30, 50  # at most: logs, runs, and reasons for rejects


class FindingsQuery:
    """Reads one run's findings from the catalog."""

    def __init__(self, catalog: Catalog, run: Row) -> None:
        self._catalog, self._run = catalog, run
        self._mine = f"run_id = {quote(run['run_id'])}"

    def _rows(self, columns: str, table: str, rest: str = "") -> list[Row]:
        return self._catalog.sql(f"SELECT {columns} FROM {table} WHERE {self._mine} {rest}", [table])

    def _name(self, address: str) -> str:
        """A log's, as short as the run's source allows."""
        source = self._run["source"] or ""
        if address == source:
            return "." if self._run["command"] == "reprocess" else address.rpartition("/")[2]
        return address.removeprefix(f"{source}/")

    def _file(self, name: str) -> bytes | None:
        with suppress(MissingFileError):
            return (self._catalog.store.location / name).read()

    def _scheduled(self, logs: dict[str, LogFigures]) -> None:
        """A variant that this run did not redo has its figures from the run that did."""
        for row in sorted(self._rows("*", "logs"), key=lambda row: -GRAVEST_FIRST.index(row["status"])):
            log = logs.setdefault(row["log"], LogFigures(row["log"]))
            log.status, log.reason, log.frames = row["status"], row["reason"], max(log.frames or 0, row["frames"])
        versions = self._run["settings"].get("versions", {})
        if slam := [quote(version) for stage, version in versions.items() if stage.startswith("slam")]:
            query = (
                f"SELECT * FROM logs WHERE output = {quote(self._run['output'])} AND status = 'done' "
                f"AND version IN ({', '.join(slam)}) "
                f"AND log || identity IN (SELECT log || identity FROM logs WHERE {self._mine})"
            )
            for row in self._catalog.sql(f"{query} ORDER BY stage DESC, recorded", ["logs"]):
                logs[row["log"]].slam[row["stage"].removeprefix("slam ")] = SlamFigures(
                    row["coverage"], row["ate_rmse_m"]
                )

    def _logs(self) -> list[LogFigures]:
        logs: dict[str, LogFigures] = {}
        if self._run["command"] == "reprocess":
            self._scheduled(logs)
        else:
            trials: dict[tuple[str, str], list[Row]] = defaultdict(list)
            for row in self._rows("*", "trials", "ORDER BY sequence, variant != 'raw', variant"):
                trials[row["sequence"], row["variant"]].append(row)
            for (name, variant), rows in trials.items():
                summary = summarise(rows)
                logs.setdefault(name, LogFigures(name)).slam[variant] = SlamFigures(
                    summary.coverage, summary.ate_rmse_m
                )
        means = (
            f"avg({what}_{when}) AS {what}_{when}"
            for what in ("brightness", "features")
            for when in ("before", "after")
        )
        for row in self._rows(
            f"log, count(time) AS timed, avg(detail) AS detail, {', '.join(means)}", "samples", "GROUP BY log"
        ):
            log = logs.setdefault(name := self._name(row["log"]), LogFigures(name))
            log.brightness, log.timed = (row["brightness_before"], row["brightness_after"]), row["timed"] > 0
            log.features = None if row["features_before"] is None else (row["features_before"], row["features_after"])
            log.detail = row["detail"]
        return [logs[name] for name in sorted(logs)]

    def _trend(self) -> list[Row]:
        run = self._run
        same = " AND ".join(
            f"{column} = {quote(run[column])}" if run[column] else f"{column} IS NULL"
            for column in ("command", "output" if run["output"] else "source")
        )
        past = (
            f"SELECT run_id, started, written, rejected FROM runs WHERE {same} AND coalesce(written, 1) > 0 "
            f"AND status NOT IN ('running', 'failed', 'interrupted', 'skipped') AND run_id <= {quote(run['run_id'])} "
            f"ORDER BY run_id DESC LIMIT {_TREND}"
        )
        figures = (
            "SELECT run_id, max(value) FILTER (WHERE name = 'frames_per_second') AS frames_per_second, "
            "100 * max(value) FILTER (WHERE name = 'brightness.before') AS brightness FROM metrics GROUP BY run_id"
        )
        slam = (
            "SELECT run_id, 100 * median(ate_rmse_m) FILTER (WHERE coverage >= 0.5) AS ate, "
            "100 * median(coverage) AS coverage FROM trials WHERE variant != 'raw' GROUP BY run_id"
        )
        query = f"SELECT * FROM ({past}) a LEFT JOIN ({figures}) b USING (run_id) LEFT JOIN ({slam}) c USING (run_id)"
        return self._catalog.sql(f"{query} ORDER BY started", ["runs", "metrics", "trials"])

    def _gates(self) -> list[Row]:
        baselines = f"SELECT run_id FROM metrics WHERE name = {quote('baseline.' + self._run['run_id'])}"
        query = f"SELECT run_id, status, model FROM runs WHERE run_id IN ({baselines}) ORDER BY started DESC LIMIT 10"
        return self._catalog.sql(query, ["runs", "metrics"])[::-1]

    def brief(self) -> Findings:
        """Without pictures or charts."""
        metrics = {row["name"]: row["value"] for row in self._rows("name, value", "metrics", "ORDER BY name")}
        columns = "reason, count(*) AS frames, array_slice(array_agg(name ORDER BY name), 1, 5) AS names"
        reasons = self._rows(columns, "rejects", f"GROUP BY reason ORDER BY 2 DESC, 1 LIMIT {_REASONS}")
        return Findings(self._run, metrics, self._logs(), reasons, gates=self._gates(), notes=sensor_notes(metrics))

    def full(self) -> Findings:
        found = self.brief()
        found.trend = self._trend()
        for row in self._rows("log, name, picture", "samples", "AND picture IS NOT NULL ORDER BY log, number"):
            found.pairs.append(Illustration(f"{self._name(row['log'])}: {row['name']}", self._file(row["picture"])))
        first = f"SELECT DISTINCT log FROM samples WHERE {self._mine} ORDER BY log LIMIT {_CHARTS}"
        for row in self._rows("*", "samples", f"AND log IN ({first}) ORDER BY log, number"):
            found.brightness.setdefault(self._name(row["log"]), []).append(row)
        for row in self._rows("sequence, min(files) AS files", "trials", f"GROUP BY 1 ORDER BY 1 LIMIT {_CHARTS}"):
            if plot := self._file(f"{row['files'].rsplit('/', 2)[0]}.png"):
                found.trajectories.append(Illustration(row["sequence"], plot))
        if len(found.logs) > _CHARTS:
            found.notes.append("Pictures and charts are of the first few logs. The table has them all.")
        return found
