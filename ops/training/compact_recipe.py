"""How the compact model is trained: the curve first, then the refiner behind the frozen curve.

How bright a scene should be is largely a guess. Trained together, the error of that guess would
drown the refiner's gradient; apart, the refiner's target is exact: the same curve on a noise-free frame.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..enhance.compact import Compact
from ..metrics.fidelity import ssim
from .darkness import make_example
from .trainer import Phase

BATCH = 16


def phases(
    model: Compact, photographs: Sequence[np.ndarray], steps: int, seed: int, *, fine: bool = False
) -> list[Phase]:
    """`steps` for the refiner, after an eighth as many for the curve. A trained refiner is `fine`-tuned gently."""
    rng = np.random.default_rng(seed)
    device = next(model.parameters()).device

    def batch(size: int, *, detail: bool) -> list[Tensor]:
        chosen = rng.integers(len(photographs), size=size)
        examples = [make_example(photographs[index], rng, detail=detail) for index in chosen]
        return [torch.from_numpy(np.stack(column)).to(device) for column in zip(*examples, strict=True)]

    def curve_loss() -> Tensor:
        lit, dim, _, exposure = batch(2 * BATCH, detail=False)
        error = model.curve(dim[:, ::4, ::4], exposure) - lit[:, ::4, ::4]
        contrast_error = error - error.mean((1, 2, 3), keepdim=True)
        return error.abs().mean() + contrast_error.abs().mean()

    def refiner_loss() -> Tensor:
        _, dim, dark, exposure = batch(BATCH, detail=True)
        with torch.no_grad():
            target, noisy = model.curve(dim, exposure), model.curve(dark, exposure)
        refined = model.refiner(noisy, exposure)
        return (refined - target).abs().mean() + 0.25 * (1 - ssim(refined, target).mean())

    return [
        Phase("curve", model.curve, curve_loss, max(1, steps // 8), 4e-3, weight_decay=0.05),
        Phase("refiner", model.refiner, refiner_loss, steps, 3e-4 if fine else 2e-3),
    ]
