"""The first paper's training: unpaired crops, and the loss of eqs 5–9."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ..enhance.exposure import measure
from ..enhance.two_stage import TwoStage
from .darkness import underexpose
from .photographs import Footage
from .trainer import Phase
from .vgg import Vgg

LAMBDA, MU, BETA = 1, 0.01, 1  # eq. 9


@dataclass(frozen=True)
class Regime:
    """The paper's by default."""

    batch: int = 64
    crop: int = 128
    learning_rate: float = 1e-4


def discriminator(width: int) -> nn.Module:
    """Fully convolutional: a score for each patch."""
    pairs = pairwise((3, 2 * width, 4 * width, 8 * width))
    layers = (layer for pair in pairs for layer in (nn.Conv2d(*pair, 4, 2, 1), nn.LeakyReLU(0.2)))
    return nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 3, padding=1))


def relativistic(favoured: Tensor, others: Tensor) -> Tensor:
    """Eq. 8, each score against the other side's mean. The refiner favours its own; the discriminator, the lit."""
    return (favoured - others.mean() - 1).square().mean() + (others - favoured.mean()).square().mean()


def content_loss(refined: Tensor, toned: Tensor, vgg: Vgg) -> Tensor:
    """Eqs 5–7, each as a mean. Eq. 6 is relative to the size of the features, which is arbitrary."""
    with torch.no_grad():
        target = vgg(toned)
    perceptual = (vgg(refined) - target).norm() / target.norm().clamp_min(1e-6)
    variation = refined.diff(dim=1).abs().mean() + refined.diff(dim=2).abs().mean()
    return (refined - toned).abs().mean() + LAMBDA * perceptual + MU * variation


def phases(
    model: TwoStage, vgg: Vgg, footage: Footage, regime: Regime, steps: int, rng: np.random.Generator
) -> list[Phase]:
    """Without dark footage, the lit photographs are darkened once each; no pair is ever compared."""
    device = next(model.parameters()).device
    critic = discriminator(model.arguments["width"]).to(device)
    critic_optimiser = torch.optim.Adam(critic.parameters(), regime.learning_rate, weight_decay=1e-4)
    dark = footage.dark or [
        np.rint(underexpose(lit / np.float32(255), rng) * 255).astype(np.uint8) for lit in footage.lit
    ]
    exposures = torch.from_numpy(np.stack([measure(frame) for frame in dark])).to(device)

    def crops(frames: list[np.ndarray]) -> tuple[Tensor, np.ndarray]:
        chosen, cut = rng.integers(len(frames), size=regime.batch), []
        for frame in (frames[number] for number in chosen):
            top, left = (rng.integers(side - regime.crop + 1) for side in frame.shape[:2])
            crop = frame[top : top + regime.crop, left : left + regime.crop][:, :: rng.choice([1, -1])]
            cut.append(crop / np.float32(np.iinfo(frame.dtype).max))
        return torch.from_numpy(np.stack(cut)).to(device), chosen

    def judged(frames: Tensor) -> Tensor:
        return critic(frames.permute(0, 3, 1, 2) * 2 - 1)

    def loss() -> Tensor:
        (frames, chosen), (lit, _) = crops(dark), crops(footage.lit)
        toned = model.pre_enhance(frames, exposures[chosen])
        refined = model.refine(toned)
        critic_optimiser.zero_grad()
        relativistic(judged(lit), judged(refined.detach())).backward()
        critic_optimiser.step()
        return content_loss(refined, toned, vgg) + BETA * relativistic(judged(refined), judged(lit).detach())

    helpers = (critic, critic_optimiser)
    return [Phase("refinement", model, loss, steps, regime.learning_rate, plain_adam=True, helpers=helpers)]
