"""The commands of schedules, and reports."""

import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from .. import flows
from .printing import Report, printable, size, table
from .progress import ProgressBar

if TYPE_CHECKING:
    from ..flows.reprocessing import ReprocessResult
    from ..flows.scheduling import Deployment

_SHOWN = 40  # rows; --json has them all


def _time(seconds: float | None) -> str:
    import humanize

    return "-" if seconds is None else humanize.precisedelta(max(1, round(seconds)), format="%0.0f")


def _some(rows: list[dict[str, Any]]) -> list[str]:
    more = [f"and {len(rows) - _SHOWN} more; --json lists them all"] if len(rows) > _SHOWN else []
    return [table(rows[:_SHOWN]), *more] if rows else []


def _why(reasons: dict[str, str]) -> str:
    stages = defaultdict(list)
    for stage, reason in reasons.items():
        stages[reason].append(stage)
    return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in stages.items())


def _states(result: "ReprocessResult") -> str:
    states = ", ".join(f"{number} {state}" for state, number in result.logs.items() if state != "total")
    return f"{result.logs['total']} log{'s' * (result.logs['total'] != 1)}{': ' if states else ''}{states}"


def _describe_plan(result: "ReprocessResult") -> str:
    rows = [
        {"log": one.log, "read": size(one.bytes_read), "write": size(one.bytes_written), "time": _time(one.seconds)}
        | {"why": _why(one.why)}
        for one in result.plan
    ]
    total = result.metrics
    cost = f"{size(total['bytes_read'])} to read, about {size(total['bytes_written'])} to write"
    cost += f", in about {_time(total['seconds'])}"
    return "\n".join([*_some(rows), _states(result), cost if rows else "nothing to do"])


def describe_reprocessing(result: "ReprocessResult") -> str:
    rows = []
    for one in result.outcomes:
        error = "" if one.ate_rmse_m is None else f", ATE {100 * one.ate_rmse_m:.1f} cm"
        words = f"{one.written} frames written" if one.coverage is None else f"{one.coverage:.0%} covered{error}"
        rows.append({"log": one.log, "stage": one.stage, "status": one.status, "result": one.reason or words})
    lines, frames = _some(sorted(rows, key=lambda row: row["status"] == "done")), result.frames
    if result.logs:
        counts = f"{frames.written} written, {frames.reused} reused, {frames.rejected} rejected"
        lines += [_states(result), f"{frames.total} frames: {counts}, in {result.metrics['seconds.total']:.1f} s"]
    for stage, folder in result.versions.items():
        lines.append(
            printable(f"{stage} ({'current' if result.current.get(stage) == folder else 'not current'}): {folder}")
        )
    return "\n".join([*lines, f"run {result.run_id} ({result.status})"])


def reprocess(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.reprocess(**arguments, progress=progress)
    text = _describe_plan(result) if result.run_id is None else describe_reprocessing(result)
    aside = [f"set aside: {log}: {reason}" for log, reason in list(result.set_aside.items())[:_SHOWN]]
    page = f"\nreport: {printable(result.report)}" if result.report else ""
    return Report(result, text + page, 3 if result.status == "partial" else 0, result.notes + aside)


def _times(deployment: "Deployment") -> str:
    return f'at "{deployment.schedule}" ({deployment.timezone})' if deployment.schedule else "when it is asked to"


def serve(**arguments: Any) -> Report:
    def announce(deployment: "Deployment") -> None:
        print(printable(f"{deployment.name} runs {_times(deployment)}; Ctrl-C stops it"), file=sys.stderr, flush=True)

    served = flows.serve(**arguments, on_ready=announce)
    return Report(served, printable(f"{served.name} has stopped, and its schedule is paused"))


def deploy(**arguments: Any) -> Report:
    deployed = flows.deploy(**arguments)
    text = f"tapetum-reprocess/{deployed.name} runs {_times(deployed)} on the work pool {deployed.work_pool}"
    return Report(deployed, printable(text))


def report(**arguments: Any) -> Report:
    result = flows.report(**arguments)
    return Report(result, "\n".join(map(printable, [*result.summary, f"report: {result.report}"])))
