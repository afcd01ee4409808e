"""Trials and baselines in the catalog, and their trajectories and logs in the store."""

import re
from collections.abc import Mapping
from dataclasses import asdict

from ..catalog.store import Store
from ..catalog.tables import Catalog, Row, quote
from ..ops.keys import digest
from ..ops.slam.common_span import Tracked
from ..ops.slam.sequence import Sequence
from ..ops.slam.track import Track, parse_track
from ..ops.slam.trial import Trial, TrialResult
from ..ops.sources.text import Table
from ..ops.storage import Location
from .run import Run


def file_name(label: str) -> str:
    """A label as a file's name, which no other label shares."""
    plain = re.sub(r"[^\w.-]", "_", label).lstrip(".")[-80:]
    return plain if plain == label else f"{plain}-{digest(label)[:6]}"


def log_trial(run: Run, store: Store, trial: Trial, result: TrialResult, provenance: Row) -> Row:
    sequence = trial.sequence
    folder = f"slam/{run.id}/{file_name(sequence.name)}/{file_name(trial.variant)}/{trial.repeat}"
    (store.location / folder / "engine.log").write(result.log.encode())
    (store.location / folder / "trajectory.txt").write(result.track.as_tum())
    row = {
        "sequence": sequence.name,
        "variant": trial.variant,
        "repeat": trial.repeat,
        "ending": result.ending,
        **asdict(result.score),
        "seconds": result.seconds,
        "build": result.build,
        "sensor": sequence.rig.sensor,
        "source": str(sequence.location),
        "source_version": sequence.version,
        "input": str(trial.source),
        "yardstick": sequence.yardstick,
        "files": folder,
        **provenance,
    }
    run.log("trials", [row])
    return row


def plot_file(store: Store, run_id: str, sequence: str) -> Location:
    return store.location / f"slam/{run_id}/{file_name(sequence)}.png"


def keep_plot(run: Run, store: Store, sequence: Sequence, variants: Mapping[str, list[Tracked]]) -> Location:
    from ..ops.slam.plots import plot

    (file := plot_file(store, run.id, sequence.name)).write(plot(sequence, variants))
    return file


def trials_of(catalog: Catalog, run_id: str) -> list[Row]:
    return catalog.sql(
        f"SELECT * FROM trials WHERE run_id = {quote(run_id)} ORDER BY sequence, variant, repeat", ["trials"]
    )


def baseline_trials(catalog: Catalog, baseline: str) -> list[Row]:
    """For each sequence and variant, the trials of the run most recently promoted."""
    pinned = (
        "SELECT sequence, variant, last_value(trials_run_id ORDER BY recorded) AS run_id "
        f"FROM baselines WHERE baseline = {quote(baseline)} GROUP BY sequence, variant"
    )
    query = f"SELECT trials.* FROM trials JOIN ({pinned}) AS pinned USING (run_id, sequence, variant) ORDER BY repeat"
    return catalog.sql(query, ["trials", "baselines"])


def track_of(store: Store, trial: Row) -> Track:
    return parse_track(Table.read(store.location / trial["files"] / "trajectory.txt"))
