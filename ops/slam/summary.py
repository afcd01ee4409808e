"""Several trials of one sequence, in a few figures."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_ENOUGH = 0.5  # coverage below which an error says nothing: runs that track least score best


@dataclass(frozen=True)
class Summary:
    """Medians over trials. The error is over those that covered at least half, and None unless half of them did."""

    trials: int
    coverage: float
    least_coverage: float
    ate_rmse_m: float | None
    least_ate_rmse_m: float | None
    most_ate_rmse_m: float | None
    rpe_rmse_m: float | None
    most_maps: int
    endings: dict[str, int]


def summarise(rows: Sequence[Mapping[str, Any]]) -> Summary:
    coverages = [row["coverage"] for row in rows]
    covered = [row for row in rows if row["coverage"] >= _ENOUGH] if statistics.median(coverages) >= _ENOUGH else []
    errors, drifts = ([row[name] for row in covered if row[name] is not None] for name in ("ate_rmse_m", "rpe_rmse_m"))
    return Summary(
        trials=len(rows),
        coverage=statistics.median(coverages),
        least_coverage=min(coverages),
        ate_rmse_m=statistics.median(errors) if errors else None,
        least_ate_rmse_m=min(errors, default=None),
        most_ate_rmse_m=max(errors, default=None),
        rpe_rmse_m=statistics.median(drifts) if drifts else None,
        most_maps=max(row["maps"] for row in rows),
        endings=dict(Counter(row["ending"] for row in rows)),
    )
