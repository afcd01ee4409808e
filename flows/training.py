"""`tapetum train enhancer`."""

import hashlib
import itertools
from dataclasses import dataclass
from typing import Any

from ..catalog.store import Store
from ..ops.device import choose_device
from ..ops.enhance.models import find_model
from ..ops.enhance.weights import read_header
from ..ops.errors import InputError
from ..ops.sources import open_source
from ..ops.storage import PathLike, locate
from ..ops.training import enhancer
from ..ops.training.photographs import load_photographs
from ..tasks.job import Device, Progress, no_progress
from ..tasks.run import recorded_run
from .orchestration import Steps, orchestrate


@dataclass(frozen=True)
class TrainingResult:
    run_id: str
    weights: str
    weights_sha256: str
    photographs: int
    skipped: int
    losses: dict[str, float]


def train_enhancer(
    source: PathLike,
    output: PathLike,
    *,
    start: PathLike | None = None,
    steps: int = 16_000,
    seed: int = 0,
    device: Device = "auto",
    overwrite: bool = False,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> TrainingResult:
    """Train the compact model on the well-lit images in `source`, and write its weights to `output`.

    With `start`, a model's name or file, that model is fine-tuned.
    """
    origin, file, records = locate(source), locate(output), Store.at(store)
    if steps < 1 or seed < 0:
        raise InputError("--steps must be 1 or more, and --seed 0 or more")
    if not file.name.endswith(".safetensors"):
        raise InputError(f"{file}: weights are written as safetensors; end the name in .safetensors")
    if file.stat() and not overwrite:
        raise InputError(f"{file}: the file exists; choose another name, or pass --overwrite")
    initial = None if start is None else find_model(start)
    settings = {"recipe": "compact", "steps": steps, "seed": seed, "start": initial and initial.sha256}
    columns: dict[str, Any] = {"source": str(origin), "output": str(file), "model": "compact"}

    def flow(stages: Steps) -> TrainingResult:
        with recorded_run(records, "train enhancer", settings, flow_run_id=stages.flow_run_id, **columns) as run:
            photographs, skipped = stages.run("load", lambda: load_photographs(open_source(origin)), retry=True)
            done = itertools.count(1)
            weights = stages.run(
                "train",
                lambda: enhancer.train_enhancer(
                    photographs,
                    steps=steps,
                    seed=seed,
                    device=choose_device(device),
                    start=initial,
                    on_step=lambda total: progress("steps", next(done), total),
                ),
            )
            records.keep_weights(weights)  # first, so that an unwritable output does not lose the work
            sha256, training = hashlib.sha256(weights).hexdigest(), read_header(weights)["training"]
            run.log_metrics({f"loss.{name}": loss for name, loss in training["losses"].items()})
            run.log_metrics({"seconds.total": run.seconds})
            file.write(weights)
            run.finish(
                "done",
                weights_sha256=sha256,
                source_version=training["photographs_sha256"][:16],
                output_version=sha256[:16],
            )
        return TrainingResult(run.id, str(file), sha256, len(photographs), skipped, training["losses"])

    return orchestrate("train-enhancer", columns | settings, flow, prefect=False)
