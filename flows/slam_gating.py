"""`tapetum slam promote` and `tapetum slam gate`."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..catalog.runs import find_run
from ..catalog.store import Store
from ..catalog.tables import Catalog, Row
from ..ops.errors import InputError, TapetumError
from ..ops.options import SlamGateOptions
from ..ops.slam import gate_report
from ..ops.slam.common_span import Tracked, samples
from ..ops.slam.engines.engine import SetupError
from ..ops.slam.gate_report import JUNIT, SUMMARY, check_replaceable
from ..ops.slam.suite import Suite
from ..ops.slam.verdict import TrialSample, Verdict, judge, next_repeats, overall, shortcoming
from ..ops.storage import Location, PathLike, locate
from ..tasks.run import recorded_run
from ..tasks.steps import Progress, Steps
from ..tasks.trial_log import baseline_trials, track_of, trials_of
from ..tasks.trials import Case
from .orchestration import orchestrate
from .signatures import takes
from .trials import SuiteRun, open_suite


@dataclass(frozen=True)
class Promotion:
    """The trials that were made a baseline."""

    verdict: str
    baseline: str
    run_id: str  # of the trials
    cases: list[dict[str, str | int]]


@dataclass(frozen=True)
class GateResult:
    """The gate's verdict, overall and for each case."""

    verdict: Verdict
    run_id: str
    engine: str
    build: str
    cases: list[gate_report.CaseVerdict]
    junit: str
    summary: str
    notes: list[str]
    metrics: dict[str, float]


def _by_case(rows: Sequence[Row]) -> dict[Case, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["sequence"], row["variant"]].append(row)
    return dict(grouped)


def slam_promote(
    run: str, *, baseline: str | None = None, variants: Sequence[str] = (), store: PathLike | None = None
) -> Promotion:
    """Pin a run's trials as the baseline of their sequences and variants. It is all or nothing."""
    catalog = Catalog(Store.at(store))
    found = find_run(catalog, run, "command IN ('slam run', 'slam gate')")
    cases = _by_case(trials_of(catalog, found["run_id"])) if found else {}
    if not (found and cases) or found["status"] in ("running", "failed", "interrupted"):
        raise InputError(f"{run}: not a finished run with SLAM trials; `tapetum catalog ls` lists the runs")
    if unknown := set(variants) - (known := {variant for _, variant in cases}):
        raise InputError(f"{run}: it has no variant {min(unknown)}; choose from {', '.join(sorted(known))}")
    cases = {case: rows for case, rows in cases.items() if not variants or case[1] in variants}
    for (sequence, variant), rows in cases.items():
        if problem := shortcoming([TrialSample(row["coverage"], row["ate_rmse_m"]) for row in rows]):
            remedy = "" if "--repeats" in problem else "; leave it out, with --variants for instance"
            raise InputError(f"{sequence} ({variant}) {problem}{remedy}")
    name = baseline or found["settings"].get("baseline", "default")
    pinned = [{"sequence": case[0], "variant": case[1], "trials": len(rows)} for case, rows in cases.items()]
    with recorded_run(catalog.store, "slam promote", {"baseline": name, "run": found["run_id"]}) as promotion:
        promotion.log("baselines", [row | {"baseline": name, "trials_run_id": found["run_id"]} for row in pinned])
        promotion.finish("done")
    return Promotion("promoted", name, found["run_id"], pinned)


def _baselines(trials: SuiteRun) -> dict[Case, list[Row]]:
    name = trials.suite.baseline
    pinned = _by_case(baseline_trials(Catalog(trials.store), name))
    for sequence, variant in trials.cases:
        if not (rows := pinned.get((sequence, variant))):
            cause = f"the baseline {name!r} in {trials.store.location} has no trials of it"
        elif rows[0]["yardstick"] != trials.sequences[sequence].yardstick:
            cause = "its sensor, frame times or ground truth are not the baseline's"
        else:
            continue
        raise SetupError(f"{sequence} ({variant}): {cause}; use `tapetum slam run` and `tapetum slam promote` first")
    return pinned


def _decide(trials: SuiteRun, pinned: dict[Case, list[Row]]) -> list[gate_report.CaseVerdict]:
    suite, decided = trials.suite, {}
    before: dict[Case, list[Tracked]] = {
        case: [(row["coverage"], track_of(trials.store, row)) for row in pinned[case]] for case in trials.cases
    }
    wanted = dict.fromkeys(trials.cases, min(suite.repeats, suite.max_repeats))
    while wanted:
        trials.reach(wanted)
        for case, count in wanted.items():
            old, new = samples(trials.sequences[case[0]], before[case], trials.tracks[case], suite)
            judgement = judge(
                old,
                new,
                suite,
                len(trials.cases),
                measurable=any(row["ate_rmse_m"] is not None for row in pinned[case]),
            )
            decided[case] = gate_report.CaseVerdict(
                sequence=case[0],
                variant=case[1],
                repeats=count,
                coverage=statistics.median(sample.coverage for sample in new),
                baseline_coverage=statistics.median(sample.coverage for sample in old),
                baseline_run=pinned[case][0]["run_id"],
                seconds=sum(row["seconds"] for row in trials.rows[case]),
                **vars(judgement),
            )
        unsure = [
            case for case in wanted if decided[case].verdict == "inconclusive" and wanted[case] < suite.max_repeats
        ]
        wanted = {case: next_repeats(wanted[case], suite) for case in unsure}
    return list(decided.values())


def _changed_inputs(trials: SuiteRun, pinned: dict[Case, list[Row]]) -> list[str]:
    versions = {name: pinned[name, variant][0]["source_version"] for name, variant in trials.cases}
    changed = [name for name, version in versions.items() if version != trials.sequences[name].version]
    return [f"{name}: its files have been changed or copied since the baseline" for name in changed]


def _write(
    report: Location,
    verdict: str,
    cases: Sequence[gate_report.CaseVerdict],
    remarks: list[str],
    broken: str | None = None,
) -> None:
    check_replaceable(report, [JUNIT, SUMMARY])
    (report / JUNIT).write(gate_report.junit(cases, broken))
    (report / SUMMARY).write(gate_report.markdown(verdict, cases, remarks))


@takes(SlamGateOptions)
def slam_gate(suite: PathLike, *, options: SlamGateOptions, progress: Progress) -> GateResult:
    """Run fresh trials of a suite and judge them against its baseline. A broken set-up raises SetupError."""

    def flow(steps: Steps) -> GateResult:
        with open_suite("slam gate", read, options, steps, progress) as trials:
            check_replaceable(trials.report, [JUNIT, SUMMARY])
            pinned = _baselines(trials)
            cases = _decide(trials, pinned)
            verdict, notes = overall([case.verdict for case in cases]), trials.notes + _changed_inputs(trials, pinned)
            old_builds = "; ".join(sorted({f"{pinned[c][0]['engine']} {pinned[c][0]['build']}" for c in trials.cases}))
            remarks = [
                f"Run {trials.run.id}: {trials.engine.name} {trials.builds}",
                f"Baseline {read.baseline}: {old_builds}",
            ]
            _write(trials.report, verdict, cases, remarks + notes)
            steps.run("plot", trials.plot_all)
            trials.run.log_metrics(Counter(f"baseline.{case.baseline_run}" for case in cases))
            metrics = trials.finish(verdict)
        steps.summarise({f"{case.sequence} ({case.variant})": f"{case.verdict}: {case.reason}" for case in cases})
        junit, summary = str(trials.report / JUNIT), str(trials.report / SUMMARY)
        engine = trials.engine.name
        return GateResult(verdict, trials.run.id, engine, trials.builds, cases, junit, summary, notes, metrics)

    try:
        read = Suite.read(locate(suite), {})
        return orchestrate("slam-gate", read.model_dump(exclude={"command"}), flow, prefect=options.prefect)
    except TapetumError as error:
        if report := options.report:  # or CI would show the last run's result
            with suppress(TapetumError):
                _write(locate(report), "broken set-up", [], [str(error)], str(error))
        raise SetupError(str(error)) from error
