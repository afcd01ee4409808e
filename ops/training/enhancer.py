"""Setting up an enhancer to learn, by any of its recipes."""

from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np
import torch

from ..describe.backbone import find_backbone
from ..describe.dinov2 import Dinov2
from ..enhance.compact import Compact
from ..enhance.darken import darken
from ..enhance.engine import TorchEngine
from ..enhance.exposure import measure
from ..enhance.models import Model
from ..enhance.network import Network
from ..enhance.resem import ResEM
from ..enhance.two_stage import FULL_WIDTH, TwoStage
from ..errors import InputError
from ..sources import open_source
from ..storage import Location, PathLike
from ..treatment import Subject
from . import compact_recipe, resem_recipe, two_stage_recipe
from .course import Course, Lesson
from .photographs import Footage, load_footage
from .trainer import Trainer
from .two_stage_recipe import Regime
from .vgg import Vgg

_SAMPLE = 256  # pixels a side


def _sample(model: Network, footage: Footage, device: str) -> bytes:
    """The middles of up to four dark frames, above what the model makes of them."""
    rng = np.random.default_rng(0)
    frames = footage.dark or [darken(frame, 1 / 100, rng) for frame in footage.lit[:4]]
    engine = TorchEngine(deepcopy(model).eval(), device, threads=torch.get_num_threads(), frames=1)
    columns = []
    for frame in frames[:: -(-len(frames) // 4)]:
        top, left = (max(0, (side - _SAMPLE) // 2) for side in frame.shape[:2])
        middle = np.ascontiguousarray(frame[top : top + _SAMPLE, left : left + _SAMPLE])
        [result] = engine([Subject("sample", middle, measure(frame))])
        pair = np.vstack([middle, middle if result is None else result]) * (255 / np.iinfo(frame.dtype).max)
        columns.append(cv2.resize(pair.astype(np.uint8), (_SAMPLE, 2 * _SAMPLE)))
    return cv2.imencode(".jpg", np.hstack(columns))[1].tobytes()


@dataclass(frozen=True, kw_only=True)
class EnhancerCourse(Course):
    """A training of an enhancer."""

    dark: Location | None
    teacher: Model | None
    width: int | None
    regime: Regime
    backbone: PathLike | None
    vgg: PathLike | None

    def settings(self) -> dict[str, Any]:
        own = {"width": self.width, **asdict(self.regime)} if self.recipe == "two-stage" else {}
        return (
            super().settings() | own | ({"teacher": self.teacher.sha256 or self.teacher.name} if self.teacher else {})
        )

    def _model(self) -> Network:
        kind = {"compact": Compact, "two-stage": TwoStage, "resem": ResEM}[self.recipe]
        if self.start is None:
            model = TwoStage(self.width or FULL_WIDTH) if kind is TwoStage else kind()
        elif not isinstance(model := Model("--start", self.start).network(), kind):
            raise InputError(f"--start: not a {self.recipe} model; name its --recipe, or start from nothing")
        return (model.upgraded() if isinstance(model, Compact) else model).train()

    def prepare(self, trainer: Trainer) -> Lesson:
        device, rng, fine = trainer.device, trainer.rng, self.start is not None
        layout: Any = {"device": device, "memory_format": torch.channels_last}
        model, side = self._model().to(**layout), self.regime.crop if self.recipe == "two-stage" else 0
        footage = load_footage(open_source(self.source), self.dark and open_source(self.dark), side)
        if isinstance(model, Compact):
            teacher = self.teacher and self.teacher.network().to(**layout)
            phases = compact_recipe.phases(model, footage, self.steps, rng, fine=fine, teacher=teacher)
        elif isinstance(model, TwoStage):
            phases = two_stage_recipe.phases(model, Vgg(self.vgg).to(**layout), footage, self.regime, self.steps, rng)
        else:
            assert isinstance(model, ResEM)
            backbone = Dinov2(find_backbone(self.backbone)).to(device)
            phases = resem_recipe.phases(model, backbone, footage.lit, self.steps, rng, fine=fine)
        return Lesson(model, model.arguments, phases, footage, lambda: _sample(model, footage, device))
