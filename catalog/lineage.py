"""From a result back to the logs, weights and settings behind it."""

from itertools import groupby

from ..ops.errors import InputError
from ..ops.storage import Location, PathLike, locate
from ..ops.threads import Threads
from .ledger import Ledger
from .manifests import Manifests
from .runs import find_run
from .store import Store
from .tables import Catalog, Row, quote


def _of_file(catalog: Catalog, file: Location, version: str | None = None) -> list[Row]:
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
                step = {"file": str(file), "sha256": record.sha256, "input": record.input}
                step["input_version"] = record.input_version
                return [run | step, *_of_file(catalog, locate(record.input), record.input_version)]
    return []


def _makers(catalog: Catalog, uri: str, before: Row | None = None) -> list[Row]:
    """The runs behind a data set, or a part of one, as it was when the run `before` read it."""
    whole = f"SELECT run_id FROM runs WHERE output = {quote(uri)} AND output_version IS NOT NULL"
    within = (
        "SELECT run_id FROM logs WHERE status IN ('done', 'partial') AND "
        f"{quote(uri)} IN (output || '/' || version, output || '/' || version || '/' || log)"
    )
    earlier = f"run_id < {quote(before['run_id'])}" if before else "true"
    rows = catalog.sql(
        f"SELECT max(run_id) AS run_id FROM ({whole} UNION ALL {within}) WHERE {earlier}", ["runs", "logs"]
    )
    if rows[0]["run_id"] and (run := find_run(catalog, rows[0]["run_id"])):
        return [run, *_makers(catalog, run["source"] or "", run)]
    return []


def _of_hit(catalog: Catalog, index: Location, name: str, source: PathLike | None) -> list[Row]:
    from ..ops.index.lookup import find_frame
    from ..ops.index.versions import latest

    version = latest(index)
    frame, receipt = find_frame(index, version, name, None if source is None else str(locate(source)))
    models = version.models
    step = (find_run(catalog, receipt["run_id"]) or {"run_id": receipt["run_id"]}) | {
        "hit": name,
        "index": str(index),
        "source": frame["source"],
        "source_version": None,
        "input": receipt["file"],
        "input_version": receipt["version"],
        "model": models.descriptor.name,
        "weights_sha256": models.descriptor.sha256,
        "enhancer": models.enhancer and models.enhancer.name,
        "enhancer_sha256": models.enhancer and models.enhancer.sha256,
        "backbone": models.backbone,
    }
    return [step, *_of_file(catalog, locate(receipt["file"]), receipt["version"])]


def _of_trials(catalog: Catalog, run: Row, sequence: str | None, variant: str | None) -> list[Row]:
    """A step for each ATE figure, each followed by the runs that made its input."""
    from ..ops.slam.summary import summarise

    wanted = {"run_id": run["run_id"], "sequence": sequence, "variant": variant}
    condition = " AND ".join(f"{column} = {quote(value)}" for column, value in wanted.items() if value)
    trials, chain = catalog.sql(f"SELECT * FROM trials WHERE {condition} ORDER BY sequence, variant", ["trials"]), []
    for _, group in groupby(trials, lambda row: (row["sequence"], row["variant"])):
        [first, *_] = rows = list(group)
        summary = summarise(rows)
        step = {
            name: first[name] for name in ("sequence", "variant", "source", "source_version", "input", "weights_sha256")
        }
        step |= {"trials": len(rows), "coverage": summary.coverage, "ate_rmse_m": summary.ate_rmse_m}
        step |= {"engine": f"{first['engine']} {first['build']}"}
        # `slam run` enhances its sequences after it has begun.
        ended = {"run_id": f"{run['finished']:%Y%m%d-%H%M%S}~"} if run["finished"] else None
        makers = _makers(catalog, first["input"], ended)
        step["model"] = makers[0]["model"] if makers and first["variant"] != "raw" else None
        chain += [run | step, *(maker for maker in makers if maker["run_id"] != run["run_id"])]
    if not chain and (sequence or variant):
        raise InputError(f"{run['run_id']}: it has no such trials; `tapetum catalog show` lists those that it has")
    return chain


def lineage(
    what: str,
    *,
    hit: str | None = None,
    source: PathLike | None = None,
    sequence: str | None = None,
    variant: str | None = None,
    store: PathLike | None = None,
) -> list[Row]:
    """The runs behind an output file, a data set, a run's figures or an index's `hit`, from the last to the first."""
    catalog = Catalog(Store.at(store))
    if hit is not None:
        return _of_hit(catalog, locate(what), hit, source)
    if run := find_run(catalog, what):
        return _of_trials(catalog, run, sequence, variant) or [run, *_makers(catalog, run["source"] or "", run)]
    path = locate(what)
    if not (chain := _of_file(catalog, path) if path.stat() else _makers(catalog, str(path))):
        raise InputError(f"{what}: no run in the catalog made this as it now is; see `tapetum catalog ls`")
    return chain
