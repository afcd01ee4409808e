"""From well-lit photographs to an enhancer's weights file."""

from collections.abc import Sequence

import numpy as np
import torch

from .. import weights
from ..describe.dinov2 import Dinov2
from ..enhance.compact import Compact
from ..enhance.models import Model
from ..enhance.resem import ResEM
from ..errors import InputError
from . import compact_recipe, resem_recipe
from .trainer import Course


def train_enhancer(
    photographs: Sequence[np.ndarray], course: Course, start: Model | None, backbone: bytes | None
) -> bytes:
    """Train on 8-bit colour photographs, afresh or from `start`. ResEM needs the backbone."""
    torch.manual_seed(course.seed)
    kind = ResEM if course.recipe == "resem" else Compact
    model = kind() if start is None else start.network().train()
    if not isinstance(model, kind):
        raise InputError(f"{start and start.name}: not a {course.recipe} model; start from one, or from nothing")
    model.to(course.device, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    if isinstance(model, ResEM):
        teacher, widths = Dinov2(backbone or b"").to(course.device), model.widths
        phases = resem_recipe.phases(model, teacher, photographs, course.steps, course.seed, fine=start is not None)
    else:
        widths = model.refiner.widths
        phases = compact_recipe.phases(model, photographs, course.steps, course.seed, fine=start is not None)
    training = course.run(phases, photographs, start and start.weights)
    return weights.dump(model, course.recipe, {"widths": widths}, training)
