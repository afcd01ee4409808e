"""How ResEM is trained: on pixels, then against a discriminator (eqs 5–8), then through the frozen backbone."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from ..describe.dinov2 import WIDTH, Dinov2
from ..enhance.exposure import measure
from ..enhance.resem import ResEM
from .trainer import Phase
from .views import grey, in_the_dark, look, viewpoint

SIDE, BATCH = 112, 4
MU = 0.9e-2  # eq. 8
_LAYERS = (2, 4, 8, 12)
_REUSE = 6  # times that a crop is darkened while tuning; its lit features are computed once


class Discriminator(nn.Module):
    """Eq. 5. The condition y is the backbone's class token of the lit original."""

    def __init__(self) -> None:
        super().__init__()
        convs = (spectral_norm(nn.Conv2d(*pair, 4, 2, 1)) for pair in pairwise((3, 16, 32, 64, 64)))
        self.gamma = nn.Sequential(*(layer for conv in convs for layer in (conv, nn.LeakyReLU(0.2))))
        self.f_gamma, self.f_y = spectral_norm(nn.Linear(64, 1)), spectral_norm(nn.Linear(WIDTH, 64, bias=False))

    def forward(self, frames: Tensor, condition: Tensor) -> Tensor:
        vector = self.gamma(frames.permute(0, 3, 1, 2) * 2 - 1).sum((2, 3))
        return self.f_gamma(vector)[:, 0] + (vector * self.f_y(functional.normalize(condition))).sum(1)


def _crop(photograph: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square view, levelled to one mean: how bright the scene was cannot be told in the dark."""
    side = min(photograph.shape[:2]) * rng.uniform(0.4, 0.9)
    width, height = side / photograph.shape[1], side / photograph.shape[0]
    window = (rng.uniform(0, 1 - width), rng.uniform(0, 1 - height), width, height)
    view = look(photograph[:, :: rng.choice([1, -1])], viewpoint(window, rng, 0.05), (SIDE, SIDE))
    view = grey(view) if rng.random() < 0.4 else view
    gamma = np.log(0.45) / np.log(np.clip(view.mean() / 255, 0.2, 0.65))
    return np.rint(255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)[view]


def phases(
    model: ResEM,
    backbone: Dinov2,
    photographs: Sequence[np.ndarray],
    steps: int,
    rng: np.random.Generator,
    *,
    fine: bool = False,
) -> list[Phase]:
    """`steps` through the backbone. A new model first gets half as many on pixels, the last tenth adversarial."""
    device = next(model.parameters()).device
    critic = Discriminator().to(device)
    critic_optimiser = torch.optim.Adam(critic.parameters(), 4e-4, betas=(0.0, 0.9))

    def tensor(arrays: Sequence[np.ndarray], white: int = 1) -> Tensor:
        return torch.from_numpy(np.stack(arrays).astype(np.float32) / white).to(device)

    def fresh() -> np.ndarray:
        return _crop(photographs[int(rng.integers(len(photographs)))], rng)

    def restore(crops: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The enhanced crops, and eq. 6 against the lit ones."""
        dark = [in_the_dark(crop, rng) for crop in crops]
        enhanced = model(tensor(dark, 65535), tensor([measure(frame) for frame in dark]))
        return enhanced, (enhanced - tensor(crops, 255)).abs().mean()

    @cache
    def taught(_number: int) -> tuple[np.ndarray, Tensor, Tensor]:
        crop = fresh()
        features = backbone(tensor([crop], 255), _LAYERS)
        return crop, torch.cat(features.layers).half().cpu(), features.summary[0]

    def lesson() -> tuple[Sequence[np.ndarray], Tensor, Tensor]:
        numbers = rng.integers(min(20_000, steps * BATCH // _REUSE) + BATCH, size=BATCH)
        crops, layers, summaries = zip(*map(taught, numbers.tolist()), strict=True)
        return crops, torch.stack(layers, dim=1).to(device).float(), torch.stack(summaries)

    def adversarial_loss() -> Tensor:
        crops, _, condition = lesson()
        enhanced, l1 = restore(crops)
        real, fake = critic(torch.cat([tensor(crops, 255), enhanced.detach()]), condition.repeat(2, 1)).chunk(2)
        critic_optimiser.zero_grad()
        ((1 - real).relu() + (1 + fake).relu()).mean().backward()  # eq. 7
        critic_optimiser.step()
        return l1 - MU * critic(enhanced, condition).mean()  # eq. 8

    def feature_loss(depth: int) -> Tensor:
        model.eval()  # the batch norms now stand as they will in use
        crops, targets, _ = lesson()
        enhanced, l1 = restore(crops)
        layers = torch.stack(backbone(enhanced.clamp(0, 1), _LAYERS[:depth]).layers)
        distances = (1 - functional.cosine_similarity(layers, targets[:depth], dim=-1)).mean((1, 2))
        return (distances.mean() + distances[-1]) / 2 + 0.5 * l1

    tuning = [
        Phase("shallow features", model, lambda: feature_loss(2), max(1, steps * 2 // 5), 1e-3),
        Phase("deep features", model, lambda: feature_loss(4), max(1, steps * 3 // 5), 5e-4),
    ]
    if fine:
        return [Phase("deep features", model, lambda: feature_loss(4), steps, 2e-4)]
    return [
        Phase("pixels", model, lambda: restore([fresh() for _ in range(BATCH)])[1], max(1, steps * 9 // 20), 3e-3),
        Phase("adversarial", model, adversarial_loss, max(1, steps // 20), 1e-4, helpers=(critic, critic_optimiser)),
        *tuning,
    ]
