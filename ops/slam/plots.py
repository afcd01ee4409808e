"""A sequence's trajectories from above, and their errors over time."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from .gate_report import PLOT_MARK
from .score import align
from .sequence import Sequence
from .track import Track, spans


def _broken(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """With a NaN in each long gap, so that no line is drawn across it."""
    return np.insert(values.astype(float), np.searchsorted(times, spans(times)[1:, 0]), np.nan, axis=0)


def plot(sequence: Sequence, variants: Mapping[str, list[tuple[float, Track]]]) -> bytes:
    """A PNG, from each variant's trials: their coverage and their track."""
    figure = Figure((11, 4.6), 110, layout="constrained")
    above, errors = figure.subplots(1, 2)
    start, stop = sequence.frames[[0, -1]]
    truth = sequence.truth and sequence.truth[(sequence.truth.times >= start) & (sequence.truth.times <= stop)]
    axes = np.sort(np.argsort(np.ptp(truth.poses[:, :3], axis=0))[1:]) if truth else np.array([0, 2])
    if truth:
        above.plot(*truth.poses[:, axes].T, "k--", linewidth=1.2, label="ground truth", zorder=3)
    for number, (variant, runs) in enumerate(variants.items()):
        style = {"color": f"C{number}", "linewidth": 1, "alpha": 0.7}
        label = f"{variant}: {np.median([coverage for coverage, _ in runs]):.0%} covered"
        above.plot([], [], color=style["color"], label=label.replace("$", r"\$").lstrip("_"))
        for _, track in runs:
            if sequence.truth is None:
                above.plot(*_broken(track.times, track.poses[:, axes]).T, **style)
            elif (aligned := align(sequence.truth, track, sequence.alignment)).errors is not None:
                times = aligned.estimate.times
                above.plot(*_broken(times, aligned.estimate.poses[:, axes]).T, **style)
                errors.plot(_broken(times, times - start), _broken(times, 100 * aligned.errors), **style)
    above.set(xlabel=f"{'xyz'[axes[0]]} (m)", ylabel=f"{'xyz'[axes[1]]} (m)", aspect="equal", adjustable="datalim")
    errors.set(xlabel="time (s)", ylabel="position error (cm)", xlim=(0, stop - start), ylim=(0, None))
    above.legend()
    figure.suptitle(f"{sequence.name} ({sequence.rig.sensor})", parse_math=False)
    figure.savefig(image := io.BytesIO(), format="png", metadata={"Software": PLOT_MARK.decode()})
    return image.getvalue()
