"""`tapetum slam run`: does enhancement help this engine on these sequences?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from ..catalog.store import Store
from ..catalog.tables import Row
from ..ops.errors import InputError
from ..ops.slam.rig import Sensor
from ..ops.slam.suite import EngineName, Suite
from ..ops.slam.summary import Summary, summarise
from ..ops.storage import PathLike, locate
from ..tasks.job import Progress, no_progress
from .orchestration import Steps, orchestrate
from .trials import Running, open_trials


@dataclass(frozen=True)
class SlamResult:
    run_id: str
    engine: str
    build: str
    variants: dict[str, Summary]  # over all sequences
    sequences: dict[str, dict[str, Summary]]
    trials: list[Row]
    plots: list[str]
    notes: list[str]
    metrics: dict[str, float]


def slam_run(
    *sequences: PathLike,
    variants: Sequence[str] | str | None = None,
    repeats: int | None = None,
    engine: EngineName | None = None,
    command: Sequence[str] | None = None,
    keyframes: bool | None = None,
    parameters: Mapping[str, float] | None = None,
    vocabulary: str | None = None,
    timeout: float | None = None,
    sensor: Sensor | None = None,
    topic: str | None = None,
    poses: str | None = None,
    calibration: Sequence[float] | None = None,
    store: PathLike | None = None,
    progress: Progress = no_progress,
    **running: Unpack[Running],
) -> SlamResult:
    """Run every variant of every sequence `repeats` times. One .toml file in place of sequences is a suite."""

    def given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    overrides = given(
        variants=variants,
        repeats=repeats,
        engine=engine,
        command=command,
        keyframes=keyframes,
        parameters=parameters,
        vocabulary=vocabulary,
        timeout=timeout,
    )
    each = given(sensor=sensor, topic=topic, poses=poses, calibration=calibration)
    paths = [locate(path) for path in sequences]
    if not any(path.name.lower().endswith(".toml") for path in paths):
        suite = Suite.checked({"sequence": [{"path": str(path), **each} for path in paths], **overrides}, "slam run")
    elif len(paths) > 1 or each:
        raise InputError("a suite names its own sequences and their options; give it alone, and put the rest in it")
    else:
        suite = Suite.read(paths[0], overrides)

    def flow(steps: Steps) -> SlamResult:
        with open_trials("slam run", suite, Store.at(store), steps, running, progress) as trials:
            trials.reach(dict.fromkeys(trials.cases, suite.repeats))
            plots = steps.run("plot", trials.plot)
            metrics = trials.finish("done")
        rows = [row for case in trials.cases for row in sorted(trials.rows[case], key=lambda row: row["repeat"])]
        overall = {variant: summarise([row for row in rows if row["variant"] == variant]) for variant in suite.variants}
        table = {name: {v: summarise(trials.rows[name, v]) for v in suite.variants} for name in trials.sequences}
        steps.summarise({variant: f"{s.coverage:.0%} covered, ATE {s.ate_rmse_m}" for variant, s in overall.items()})
        return SlamResult(
            trials.run.id, trials.engine.name, trials.builds, overall, table, rows, plots, trials.notes, metrics
        )

    return orchestrate("slam-run", suite.model_dump(exclude={"command"}), flow, prefect=running.get("prefect", False))
