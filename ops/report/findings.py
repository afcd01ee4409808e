"""All that a report shows of a run."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .verdict import Help, LogFigures, judge

Cells = dict[str, Any]  # a row of the catalog


class Illustration(NamedTuple):
    """A captioned picture in a report."""

    caption: str
    data: bytes | None  # a JPEG or PNG


@dataclass
class Findings:
    """The contents of one run's report."""

    run: Cells
    metrics: dict[str, float]
    logs: list[LogFigures]
    reasons: list[Cells]  # of rejects: each with its count and a few names
    pairs: list[Illustration] = field(default_factory=list)
    brightness: dict[str, list[Cells]] = field(default_factory=dict)  # samples, by log
    places: list[list[Illustration]] = field(default_factory=list)  # a frame, then its nearest
    trajectories: list[Illustration] = field(default_factory=list)
    gates: list[Cells] = field(default_factory=list)
    trend: list[Cells] = field(default_factory=list)  # oldest first, this run last
    notes: list[str] = field(default_factory=list)

    @cached_property
    def helps(self) -> list[Help]:
        darkened = self.run["command"] == "darken"
        return [Help("unknown", "") if darkened else judge(log) for log in self.logs]

    @property
    def flawed(self) -> list[LogFigures]:
        return [log for log in self.logs if log.reason and log.status != "skipped"]

    def summary(self) -> list[str]:
        """A few sentences."""
        run, lines = self.run, []
        if run["total"] is not None:
            counts = [f"{run[name]:,} {name}" for name in ("written", "reused", "rejected") if run[name] is not None]
            lines.append(f"{run['total']:,} frames{': ' if counts else ''}{', '.join(counts)}.")
        states = {name[5:]: round(n) for name, n in self.metrics.items() if name.startswith("logs.")}
        if total := states.pop("total", 0):
            lines.append(
                f"{total:,} log{'s' * (total > 1)}: {', '.join(f'{n:,} {state}' for state, n in states.items())}."
            )
        if verdicts := Counter(one.verdict for one in self.helps if one.verdict != "unknown"):
            lines.append(f"Enhancement, by log: {', '.join(f'{n:,} {word}' for word, n in verdicts.most_common())}.")
        lines += [f"The SLAM gate's verdict: {gate['status']}." for gate in self.gates[-1:]]
        return lines + ([run["error"]] if run["error"] and not self.flawed else [])
