"""`tapetum slam run`: does enhancement help this engine on these sequences?"""

from dataclasses import dataclass

from ..catalog.tables import Row
from ..ops.errors import InputError
from ..ops.options import SlamRunOptions, TrialOptions, ViewOptions
from ..ops.slam.suite import Suite
from ..ops.slam.summary import Summary, summarise
from ..ops.storage import PathLike, locate
from ..tasks.steps import Progress, Steps
from .orchestration import orchestrate
from .signatures import takes
from .trials import open_suite


@dataclass(frozen=True)
class SlamResult:
    """The trials of a `slam run`, and their summaries."""

    run_id: str
    engine: str
    build: str
    variants: dict[str, Summary]  # over all sequences
    sequences: dict[str, dict[str, Summary]]
    trials: list[Row]
    plots: list[str]
    notes: list[str]
    metrics: dict[str, float]


@takes(SlamRunOptions)
def slam_run(*sequences: PathLike, options: SlamRunOptions, progress: Progress) -> SlamResult:
    """Run every variant of every sequence `repeats` times. One .toml file in place of sequences is a suite."""
    overrides, each = (options.part(kind).model_dump(exclude_unset=True) for kind in (TrialOptions, ViewOptions))
    paths = [locate(path) for path in sequences]
    if not any(path.name.lower().endswith(".toml") for path in paths):
        suite = Suite.checked({"sequence": [{"path": str(path), **each} for path in paths], **overrides}, "slam run")
    elif len(paths) > 1 or each:
        raise InputError("a suite names its own sequences and their options; give it alone, and put the rest in it")
    else:
        suite = Suite.read(paths[0], overrides)

    def flow(steps: Steps) -> SlamResult:
        with open_suite("slam run", suite, options, steps, progress) as trials:
            trials.reach(dict.fromkeys(trials.cases, suite.repeats))
            plots = steps.run("plot", trials.plot_all)
            metrics = trials.finish("done")
        rows = [row for case in trials.cases for row in sorted(trials.rows[case], key=lambda row: row["repeat"])]
        overall = {variant: summarise([row for row in rows if row["variant"] == variant]) for variant in suite.variants}
        table = {name: {v: summarise(trials.rows[name, v]) for v in suite.variants} for name in trials.sequences}
        steps.summarise({variant: f"{s.coverage:.0%} covered, ATE {s.ate_rmse_m}" for variant, s in overall.items()})
        return SlamResult(
            trials.run.id, trials.engine.name, trials.builds, overall, table, rows, plots, trials.notes, metrics
        )

    return orchestrate("slam-run", suite.model_dump(exclude={"command"}), flow, prefect=options.prefect)
