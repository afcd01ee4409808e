"""SLAM results in words."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from .printing import printable, table

if TYPE_CHECKING:
    from ..flows.slam_gating import GateResult
    from ..flows.slam_runs import SlamResult
    from ..ops.slam.summary import Summary


def _row(sequence: str, variant: str, summary: "Summary") -> dict[str, str]:
    error = "Fail" if summary.coverage < 0.5 else "-"
    if summary.ate_rmse_m is not None:
        least, median, most = (
            100 * (v or 0) for v in (summary.least_ate_rmse_m, summary.ate_rmse_m, summary.most_ate_rmse_m)
        )
        error = f"{median:.2f} ({least:.2f}–{most:.2f})"
    return {
        "sequence": sequence,
        "variant": variant,
        "ATE cm (range)": error,
        "coverage (least)": f"{summary.coverage:.0%} ({summary.least_coverage:.0%})",
        "maps": str(summary.most_maps),
        "endings": ", ".join(f"{count} {ending}" for ending, count in summary.endings.items()),
    }


def describe_run(result: "SlamResult") -> str:
    rows = [_row(name, *variant) for name, variants in result.sequences.items() for variant in variants.items()]
    lines = [f"{result.engine}: {result.build}", *(f"plot: {plot}" for plot in result.plots), f"run {result.run_id}"]
    return "\n".join([table(rows), *map(printable, lines)])


def describe_gate(result: "GateResult") -> str:
    cases = table([asdict(case) for case in result.cases], ["sequence", "variant", "verdict", "repeats", "reason"])
    lines = [f"{result.engine}: {result.build}", f"reports: {result.junit}, {result.summary}"]
    return "\n".join([cases, *map(printable, lines), f"run {result.run_id}: {result.verdict}"])
