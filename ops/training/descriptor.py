"""From photographs, or from two traversals of one route, to DSPFormer's weights file."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from .. import weights
from ..describe.dinov2 import Dinov2
from ..describe.dspformer import DSPFormer
from ..describe.models import Descriptor
from ..enhance.models import Model
from ..errors import InputError
from . import dspformer_recipe
from .places import Places
from .trainer import Course


def train_descriptor(
    places: Places,
    photographs: Sequence[np.ndarray],
    course: Course,
    start: Descriptor | None,
    enhancer: Model | None,
    backbone: bytes,
    on_place: Callable[[int, int], None],
) -> bytes:
    """The backbone sees each view once. `photographs` are what the places were made from."""
    torch.manual_seed(course.seed)
    model = DSPFormer() if start is None else start.network()
    if not isinstance(model, DSPFormer):
        raise InputError(f"{start and start.name}: not a DSPFormer; start from one, or from nothing")
    frozen, front = Dinov2(backbone).to(course.device), enhancer and enhancer.network().to(course.device)
    seen = []
    for views in places.views:
        seen.append([dspformer_recipe.see(view, frozen, front, course.device) for view in views])
        on_place(len(seen), len(places.same))
    model.to(course.device)
    phases = dspformer_recipe.phases(model, seen, places.same, course.steps, course.seed, fine=start is not None)
    training = course.run(phases, photographs, start and start.weights)
    training |= {"places": len(seen), "enhancer": enhancer and (enhancer.sha256 or enhancer.name)}
    return weights.dump(model, "dspformer", {"width": model.width}, training)
