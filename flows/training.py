"""`tapetum train enhancer` and `train descriptor`."""

import hashlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from ..catalog.store import Store
from ..ops.describe.backbone import find_backbone
from ..ops.describe.models import DEFAULT_ENHANCER, find_descriptor
from ..ops.device import choose_device
from ..ops.enhance.models import find_model
from ..ops.errors import InputError
from ..ops.index.truth import Truth
from ..ops.sources import Source, open_source
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..ops.training import descriptor, enhancer
from ..ops.training.photographs import load_photographs
from ..ops.training.places import Places, imagined_places, revisited_places
from ..ops.training.trainer import Course
from ..ops.weights import read_header
from ..tasks.job import Device, Progress, no_progress
from ..tasks.run import recorded_run
from .orchestration import Steps, orchestrate

_MOST_PLACES = 20_000
_STEPS = {"compact": 16_000, "resem": 5_500}


@dataclass(frozen=True)
class TrainingResult:
    run_id: str
    weights: str
    weights_sha256: str
    photographs: int
    skipped: int
    losses: dict[str, float]


def _train(
    kind: str,
    source: PathLike,
    output: PathLike,
    load: Callable[[Source], tuple[list[np.ndarray], int]],
    train: Callable[[list[np.ndarray], Course], bytes],
    settings: dict[str, Any],
    *,
    device: Device,
    overwrite: bool,
    store: PathLike | None,
    progress: Progress,
) -> TrainingResult:
    origin, file, records = locate(source), locate(output), Store.at(store)
    if settings["steps"] < 1 or settings["seed"] < 0:
        raise InputError("--steps must be 1 or more, and --seed 0 or more")
    if not file.name.endswith(".safetensors"):
        raise InputError(f"{file}: weights are written as safetensors; end the name in .safetensors")
    if file.stat() and not overwrite:
        raise InputError(f"{file}: the file exists; choose another name, or pass --overwrite")
    columns: dict[str, Any] = {"source": str(origin), "output": str(file), "model": settings["recipe"]}

    def flow(stages: Steps) -> TrainingResult:
        with recorded_run(records, f"train {kind}", settings, flow_run_id=stages.flow_run_id, **columns) as run:
            photographs, skipped = stages.run("load", lambda: load(open_source(origin)), retry=True)
            done = itertools.count(1)
            course = Course(
                settings["recipe"],
                settings["steps"],
                settings["seed"],
                choose_device(device),
                lambda total: progress("steps", next(done), total),
            )
            weights = stages.run("train", lambda: train(photographs, course))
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

    return orchestrate(f"train-{kind}", columns | settings, flow, prefect=False)


def train_enhancer(
    source: PathLike,
    output: PathLike,
    *,
    recipe: Literal["compact", "resem"] = "compact",
    start: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    backbone: PathLike | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> TrainingResult:
    """Train an enhancer on the well-lit images in `source`, and write its weights to `output`.

    With `start`, a model's name or file, that model is fine-tuned.
    """
    if recipe not in _STEPS:
        raise InputError(f"recipe {recipe!r}: unknown; choose {', '.join(_STEPS)}")
    initial = None if start is None else find_model(start)
    steps = _STEPS[recipe] if steps is None else steps
    settings = {"recipe": recipe, "steps": steps, "seed": seed, "start": initial and initial.sha256}

    def train(photographs: list[np.ndarray], course: Course) -> bytes:
        teacher = find_backbone(backbone) if recipe == "resem" else None
        return enhancer.train_enhancer(photographs, course, initial, teacher)

    return _train(
        "enhancer",
        source,
        output,
        load_photographs,
        train,
        settings,
        device=device,
        overwrite=overwrite,
        store=store,
        progress=progress,
    )


def train_descriptor(
    source: PathLike,
    output: PathLike,
    *,
    revisit: PathLike | None = None,
    tolerance: int | None = None,
    radius: float | None = None,
    start: PathLike | None = None,
    model: PathLike = DEFAULT_ENHANCER,
    places: int = 400,
    steps: int = 400,
    seed: int = 0,
    backbone: PathLike | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    store: PathLike | None = None,
    progress: Progress = no_progress,
) -> TrainingResult:
    """Train DSPFormer and its re-ranker behind the enhancer `model`, on the unlabelled, well-lit images in `source`.

    With `revisit`, `source` is a traversal and `revisit` another of the same route, paired as `index_eval` does.
    """
    truth, initial = Truth(tolerance, radius), None if start is None else find_descriptor(start)
    front = None if str(model).lower() == "none" else find_model(model)
    if not 2 <= places <= _MOST_PLACES:
        raise InputError(f"--places {places}: give 2 to {_MOST_PLACES}; each takes 3 MB of memory")
    settings = {"recipe": "dspformer", "steps": steps, "seed": seed, "start": initial and initial.sha256}
    settings |= {"places": places, "revisit": revisit and str(locate(revisit)), **vars(truth)}
    made: list[Places] = []

    def load(found: Source) -> tuple[list[np.ndarray], int]:
        if revisit is None:
            photographs, skipped = load_photographs(found)
            made.append(imagined_places(photographs, places, seed))
            return photographs, skipped
        with Threads(usable_cores()) as threads:
            made.append(revisited_places(found, open_source(locate(revisit)), truth, places, seed, threads))
        return [view.frame for views in made[-1].views for view in views[:2]], 0

    def train(photographs: list[np.ndarray], course: Course) -> bytes:
        frozen, on_place = find_backbone(backbone), partial(progress, "describing places")
        return descriptor.train_descriptor(made[-1], photographs, course, initial, front, frozen, on_place)

    return _train(
        "descriptor",
        source,
        output,
        load,
        train,
        settings,
        device=device,
        overwrite=overwrite,
        store=store,
        progress=progress,
    )
