"""`tapetum train enhancer` and `train descriptor`."""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from ..catalog.store import Store
from ..ops.describe.models import DEFAULT_ENHANCER, find_descriptor, find_enhancer
from ..ops.enhance.models import find_model
from ..ops.errors import InputError
from ..ops.index.truth import Truth
from ..ops.named_weights import read_header
from ..ops.options import Device, ExecutorName, TransformOptions
from ..ops.storage import PathLike, locate
from ..ops.training.course import Course
from ..ops.training.descriptor import DescriptorCourse
from ..ops.training.enhancer import EnhancerCourse
from ..ops.training.two_stage_recipe import Regime
from ..tasks.run import recorded_run
from ..tasks.steps import Progress, Steps, no_progress
from ..tasks.training_worker import train
from .orchestration import orchestrate

_STEPS = {"compact": 16_000, "two-stage": 14_000, "resem": 5_500}  # the paper's 1,000 epochs of 914 images are 14,000
_MOST_PLACES = 20_000


class Running(TypedDict, total=False):
    """The keyword arguments that every training shares."""

    device: Device
    executor: ExecutorName
    prefect: bool
    overwrite: bool
    store: PathLike | None
    progress: Progress


@dataclass(frozen=True)
class TrainingResult:
    """The weights that a training wrote, and what it learnt from."""

    run_id: str
    weights: str
    weights_sha256: str
    photographs: int
    dark_frames: int
    skipped: int
    resumed_at: int  # the step of the checkpoint that it carried on from
    samples: str | None  # the folder of pictures of its progress
    losses: dict[str, float]


def _train(
    kind: str,
    course: Course,
    output: PathLike,
    *,
    store: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> TrainingResult:
    file, records, settings = locate(output), Store.at(store), TransformOptions.of(**options)
    if course.steps < 1 or course.seed < 0:
        raise InputError("--steps must be 1 or more, and --seed 0 or more")
    if not file.name.endswith(".safetensors"):
        raise InputError(f"{file}: weights are written as safetensors; end the name in .safetensors")
    if file.stat() and not settings.overwrite:
        raise InputError(f"{file}: the file exists; choose another name, or pass --overwrite")
    columns: dict[str, Any] = {"source": str(course.source), "output": str(file), "model": course.recipe}
    described = course.settings()

    def flow(steps: Steps) -> TrainingResult:
        with recorded_run(records, f"train {kind}", described, flow_run_id=steps.flow_run_id, **columns) as run:
            samples = records.location / "training" / run.id
            job = course, settings, samples.parent / "checkpoints", samples, progress
            outcome, executor = steps.run("train", lambda: train(*job), retry=True)
            records.keep_weights(outcome.weights)  # first, so that an unwritable output does not lose the work
            sha256, training = hashlib.sha256(outcome.weights).hexdigest(), read_header(outcome.weights)["training"]
            run.log_metrics({f"loss.{name}": loss for name, loss in training["losses"].items()})
            run.log_metrics({"seconds.total": run.seconds, "resumed_at": outcome.resumed_at})
            file.write(outcome.weights)
            run.finish(
                "done",
                weights_sha256=sha256,
                source_version=training["photographs_sha256"][:16],
                output_version=sha256[:16],
                executor=executor,
            )
            outcome.checkpoint.delete()
        steps.summarise({"run": run.id, "weights": str(file), **training["losses"]})
        counts = training["photographs"], training["dark_frames"], outcome.skipped, outcome.resumed_at
        pictures = str(samples) if any(samples.walk()) else None
        return TrainingResult(run.id, str(file), sha256, *counts, pictures, training["losses"])

    return orchestrate(f"train-{kind}", columns | described, flow, prefect=settings.prefect)


def train_enhancer(
    source: PathLike,
    output: PathLike,
    *,
    recipe: Literal["compact", "two-stage", "resem"] | None = None,
    dark: PathLike | None = None,
    start: PathLike | None = None,
    teacher: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    width: int | None = None,
    batch: int | None = None,
    crop: int | None = None,
    learning_rate: float | None = None,
    backbone: PathLike | None = None,
    vgg: PathLike | None = None,
    **running: Unpack[Running],
) -> TrainingResult:
    """Train an enhancer on the well-lit images in `source`, and any `dark` ones, and write its weights to `output`.

    `start` is a model to fine-tune, whose recipe is then the default. `teacher` is one to distil into a compact one.
    """
    initial = None if start is None else find_model(start)
    if initial and not (initial.weights and initial.network()):
        raise InputError(f"{initial.name}: it has no weights to start from; name a trained model")
    weights = initial and initial.weights
    name = recipe or (read_header(weights)["architecture"] if weights else "compact")
    if name not in _STEPS:
        raise InputError(f"recipe {name!r}: unknown; choose {', '.join(_STEPS)}")
    regime = {"batch": batch, "crop": crop, "learning_rate": learning_rate}
    regime: dict[str, Any] = {key: value for key, value in regime.items() if value is not None}
    for options, given, recipes in (
        ("--width, --batch, --crop and --learning-rate", regime or width is not None, ["two-stage"]),
        ("--teacher", teacher, ["compact"]),
        ("--dark", dark, ["compact", "two-stage"]),
    ):
        if given and name not in recipes:
            raise InputError(f"{options}: not for --recipe {name}; use {' or '.join(recipes)}")
    if not all(value > 0 for value in regime.values()) or (width is not None and width < 1) or (crop or 16) < 16:
        raise InputError("--width, --batch and --learning-rate must be above 0, and --crop 16 or more")
    if initial and width:
        raise InputError("--width: a model that is fine-tuned keeps its width; leave it or --start out")
    course = EnhancerCourse(
        recipe=name,
        source=locate(source),
        steps=_STEPS[name] if steps is None else steps,
        seed=seed,
        start=weights,
        dark=None if dark is None else locate(dark),
        teacher=None if teacher is None else find_model(teacher),
        width=width,
        regime=Regime(**regime),
        backbone=backbone and locate(backbone),
        vgg=vgg and locate(vgg),
    )
    return _train("enhancer", course, output, **running)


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
    steps: int = 100,
    seed: int = 0,
    backbone: PathLike | None = None,
    **running: Unpack[Running],
) -> TrainingResult:
    """Train DSPFormer and its re-ranker behind the enhancer `model`, on the unlabelled, well-lit images in `source`.

    With `revisit`, `source` is a traversal and `revisit` another of the same route, paired as `index_eval` does.
    """
    if (initial := None if start is None else find_descriptor(start)) and not initial.weights:
        raise InputError(f"{initial.name}: it has no weights to start from; name dspformer or a weights file")
    if not 2 <= places <= _MOST_PLACES:
        raise InputError(f"--places {places}: give 2 to {_MOST_PLACES}; each takes 4 MB of memory")
    course = DescriptorCourse(
        recipe="dspformer",
        source=locate(source),
        steps=steps,
        seed=seed,
        start=initial and initial.weights,
        revisit=None if revisit is None else locate(revisit),
        truth=Truth(tolerance, radius),
        places=places,
        enhancer=find_enhancer(model),
        backbone=backbone and locate(backbone),
    )
    return _train("descriptor", course, output, **running)
