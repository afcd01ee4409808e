"""How the compact model is trained: the curve first, then the refiner behind the frozen curve.

How bright a scene should be is largely a guess. Trained together, the error of that guess would
drown the refiner's gradient; apart, the refiner's target is exact: the same curve on a noise-free frame.
"""

import numpy as np
import torch
from torch import Tensor

from ..enhance.compact import Compact
from ..enhance.exposure import measure
from ..enhance.network import Network
from ..metrics.fidelity import ssim
from .darkness import SIDE, Camera, make_example
from .photographs import Footage
from .trainer import Phase

BATCH = 16


def _distance(frames: Tensor, targets: Tensor) -> Tensor:
    return (frames - targets).abs().mean() + 0.25 * (1 - ssim(frames, targets).mean())


def phases(
    model: Compact, footage: Footage, steps: int, rng: np.random.Generator, *, fine: bool, teacher: Network | None
) -> list[Phase]:
    """`steps` for the refiner, after an eighth as many for the curve. A trained refiner is `fine`-tuned gently.

    Half of the examples get the level and noise of one of the user's dark frames, if there are any.
    With a `teacher`, the whole model learns to give what that one does.
    """
    device = next(model.parameters()).device
    cameras, exposures = [Camera.of(frame) for frame in footage.dark], [measure(frame) for frame in footage.dark]

    def batch(size: int, *, detail: bool) -> list[Tensor]:
        examples = []
        for index in rng.integers(len(footage.lit), size=size):
            camera = cameras[rng.integers(len(cameras))] if cameras and rng.random() < 0.5 else None
            examples.append(make_example(footage.lit[index], rng, detail=detail, camera=camera))
        return [torch.from_numpy(np.stack(column)).to(device) for column in zip(*examples, strict=True)]

    def curve_loss() -> Tensor:
        lit, dim, _, exposure = batch(2 * BATCH, detail=False)
        error = model.curve(dim[:, ::4, ::4], exposure) - lit[:, ::4, ::4]
        contrast_error = error - error.mean((1, 2, 3), keepdim=True)
        colour_error = error - error.mean(3, keepdim=True)
        return error.abs().mean() + contrast_error.abs().mean() + colour_error.abs().mean()

    def refiner_loss() -> Tensor:
        _, dim, dark, exposure = batch(BATCH, detail=True)
        with torch.no_grad():
            target, noisy = model.curve(dim, exposure), model.curve(dark, exposure)
        return _distance(model.refiner(noisy, exposure), target)

    def imitation_loss(teacher: Network) -> Tensor:
        _, _, dark, exposure = batch(BATCH, detail=True)
        for slot, number in enumerate(rng.integers(len(cameras), size=BATCH // 2) if cameras else ()):
            frame = footage.dark[number]
            top, left = (rng.integers(side - SIDE + 1) for side in frame.shape[:2])
            crop = frame[top : top + SIDE, left : left + SIDE] / np.iinfo(frame.dtype).max
            dark[slot], exposure[slot] = torch.from_numpy(crop), torch.from_numpy(exposures[number])
        with torch.no_grad():
            target = teacher(dark, exposure).clamp(0, 1)
        return _distance(model(dark, exposure), target)

    if teacher:
        return [Phase("distillation", model, lambda: imitation_loss(teacher), steps, 2e-3)]
    return [
        Phase("curve", model.curve, curve_loss, max(1, steps // 8), 4e-3, weight_decay=0.05),
        Phase("refiner", model.refiner, refiner_loss, steps, 8e-4 if fine else 2e-3),
    ]
