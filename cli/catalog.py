"""The catalog's commands."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .. import flows
from .printing import Report, fields, size, table
from .progress import ProgressBar

if TYPE_CHECKING:
    from ..catalog.garbage import Garbage


def catalog_ls(**arguments: Any) -> Report:
    from ..catalog import queries

    found = queries.ls(**arguments)
    runs = table(found["runs"], ["run_id", "command", "status", "written", "reused", "rejected", "output"])
    datasets = table(found["datasets"], ["uri", "kind", "frames", "bytes", "version", "versions"])
    return Report(found, f"runs\n{runs}\n\ndata sets\n{datasets}")


def catalog_show(**arguments: Any) -> Report:
    from ..catalog import queries

    found = queries.show(**arguments)
    return Report(found, fields(found))


def catalog_sql(**arguments: Any) -> Report:
    from ..catalog import queries

    rows = queries.sql(**arguments)
    return Report({"rows": rows}, table(rows))


def catalog_lineage(**arguments: Any) -> Report:
    from ..catalog import queries

    chain = queries.lineage(**arguments)
    shown = (
        *("hit", "index", "sequence", "variant", "trials", "coverage", "ate_rmse_m", "engine"),
        *("file", "sha256", "input", "input_version", "output", "output_version", "source", "source_version"),
        *(
            "run_id",
            "command",
            "model",
            "weights_sha256",
            "enhancer",
            "enhancer_sha256",
            "backbone",
            "settings",
            "tapetum_version",
        ),
    )
    steps = (fields({name: step.get(name) for name in shown}) for step in chain)
    return Report({"lineage": chain}, "\n\n".join(steps))


def catalog_verify(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.catalog_verify(**arguments, progress=progress)
    lines = [table([asdict(problem) for problem in result.problems])] if result.problems else []
    verdict = f"{len(result.problems)} missing or altered" if result.problems else "all are as they were written"
    if not (result.files or result.problems):
        verdict = "there is nothing to verify"
    if any(problem.problem == "unrecorded" for problem in result.problems):
        verdict += ", or unrecorded; if an output was moved, see `tapetum catalog adopt`"
    lines.append(f"{result.files} files of {result.outputs} outputs, {size(result.bytes)}: {verdict}")
    return Report(result, "\n".join(lines), int(not result.ok))


def catalog_adopt(**arguments: Any) -> Report:
    result = flows.catalog_adopt(**arguments)
    text = f"{result.outputs} outputs with {result.files} files are attached at their new place"
    return Report(result, f"{text}; {result.inputs} files now name their moved source", warnings=result.notes)


def catalog_gc(**arguments: Any) -> Report:
    def listed(garbage: "list[Garbage]") -> str:
        return table([{"path": g.path, "files": len(g.files), "size": size(g.bytes), "why": g.reason} for g in garbage])

    result = flows.catalog_gc(**arguments, on_list=lambda garbage: print(listed(garbage), file=sys.stderr, flush=True))
    if result.deleted:
        text = f"{size(result.bytes)} deleted"
    else:
        text = f"{listed(result.garbage)}\n{size(result.bytes)} would be freed; --delete does it"
    return Report(result, text if result.garbage else "nothing to delete", warnings=result.notes)
