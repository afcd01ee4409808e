"""Each command: call its function, and put the result into words."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .. import flows
from ..ops.release import VERSION
from .index import describe_evaluation, describe_hits, describe_version
from .printing import Report, fields, printable, table
from .progress import ProgressBar
from .schedules import describe_reprocessing
from .slam import describe_gate, describe_run

if TYPE_CHECKING:
    from ..flows.indexing import IndexResult
    from ..tasks.result import Rejected, RunResult

_SHOWN = 20  # rejects; the catalog has them all


def _frames_line(result: "RunResult | IndexResult") -> str:
    frames = result.frames
    return (
        f"{frames.total} frames: {frames.written} written, {frames.reused} reused, {frames.rejected} rejected, "
        f"in {result.metrics['seconds.total']:.1f} s"
    )


def _flaws(rejects: "list[Rejected]", damage: list[str]) -> list[str]:
    lines = [f"rejected {reject.name}: {reject.reason}" for reject in rejects[:_SHOWN]]
    return lines + [f"partial: {cause}" for cause in damage[:_SHOWN]]


def _finished(result: "RunResult | IndexResult", lines: list[str], output: str) -> Report:
    lines = [_frames_line(result), *lines, f"run {result.run_id} ({result.status}): {printable(output)}"]
    warnings = _flaws(result.rejects, result.damage) + result.notes[:_SHOWN]
    if result.frames.rejected > _SHOWN:
        warnings.append(f"`tapetum catalog show {result.run_id}` lists all {result.frames.rejected} rejects")
    return Report(result, "\n".join(lines), 3 if result.status == "partial" else 0, warnings)


def _run_report(result: "RunResult") -> Report:
    lines = []
    if unchanged := result.metrics.get("unchanged"):
        lines.append(f"{unchanged:.0f} of those written needed no change")
    if merged := result.metrics.get("merged"):
        lines.append(f"{merged:.0f} were noisy, and denoised with their neighbours in time")
    if result.copied:
        lines.append(f"{result.copied} depth, mask, label or unchosen images copied byte for byte")
    return _finished(result, lines, result.output)


def enhance(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        return _run_report(flows.enhance(**arguments, progress=progress))


def darken(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        return _run_report(flows.darken(**arguments, progress=progress))


def score(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.score(**arguments, progress=progress)
    flaws = _flaws(result.rejects, result.damage)
    summary = {name: value for name, value in vars(result).items() if not isinstance(value, list)}
    return Report(result, fields(summary), 3 if flaws else 0, flaws)


def inspect(*, store: str | None = None, **arguments: Any) -> Report:
    from .inspection import describe

    with ProgressBar() as progress:
        found = flows.inspect(**arguments, progress=progress)
    return Report(found, describe(found))


def train_enhancer(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.train_enhancer(**arguments, progress=progress)
    return Report(result, fields(asdict(result)))


def train_descriptor(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.train_descriptor(**arguments, progress=progress)
    return Report(result, fields(asdict(result)))


def index_build(*, index: str, sources: list[str], **arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.index_build(index, *sources, **arguments, progress=progress)
    thinned = [f"{result.thinned} left out as near-identical"] if result.thinned else []
    return _finished(result, [*thinned, describe_version(result.index)], result.index.location)


def index_query(*, store: str | None = None, **arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.index_query(**arguments, progress=progress)
    flaws = _flaws(result.rejects, result.damage)
    return Report(result, describe_hits(result), 3 if flaws else 0, flaws)


def index_eval(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.index_eval(**arguments, progress=progress)
    flaws = _flaws(result.rejects, result.damage)
    return Report(result, describe_evaluation(result), 3 if flaws else 0, flaws)


def index_info(*, index: str, store: str | None = None) -> Report:
    info = flows.index_info(index)
    return Report(info, fields(asdict(info)))


def index_remove(*, index: str, sources: list[str], **arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.index_remove(index, *sources, **arguments, progress=progress)
    return Report(result, f"{result.removed} frames removed\n{describe_version(result.index)}")


def index_compact(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.index_compact(**arguments, progress=progress)
    return Report(result, f"{result.freed_bytes / 1e6:.1f} MB freed\n{describe_version(result.index)}")


def demo(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.demo(**arguments, progress=progress)
    lines = [describe_reprocessing(result.run), ""]
    if hit := result.match:
        lines.append(f"query: a lit view of the room is found at {printable(hit.name)} (score {hit.score:.2f})")
    lines += [f"gate: {result.gate.verdict}; {result.gate.cases[0].reason}"] if result.gate else []
    lines += [f"next: tapetum catalog ls --store {result.store}", f"report: {result.report}"]
    return Report(result, "\n".join(lines), warnings=result.skipped)


def slam_score(*, store: str | None = None, **arguments: Any) -> Report:
    result = flows.slam_score(**arguments)
    return Report(result, fields(asdict(result) | {"notes": None}), warnings=result.notes)


def slam_run(*, sequences: list[str], **arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.slam_run(*sequences, **arguments, progress=progress)
    return Report(result, describe_run(result), warnings=result.notes)


def slam_gate(**arguments: Any) -> Report:
    with ProgressBar() as progress:
        result = flows.slam_gate(**arguments, progress=progress)
    code = {"pass": 0, "regression": 4, "inconclusive": 5}[result.verdict]
    return Report(result, describe_gate(result), code, result.notes)


def slam_promote(**arguments: Any) -> Report:
    result = flows.slam_promote(**arguments)
    return Report(result, fields(asdict(result)))


def doctor(**arguments: Any) -> Report:
    checks = flows.doctor(**arguments)
    healthy = all(check.status != "failed" for check in checks)
    return Report({"ok": healthy, "checks": checks}, table([asdict(check) for check in checks]), int(not healthy))


def version(**_: Any) -> Report:
    return Report({"version": VERSION}, f"tapetum {VERSION}")
