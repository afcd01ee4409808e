"""The enhancer as the first stage of description: small frames in, a tensor for the backbone out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..enhance.exposure import measure, strength


def enhanced(frames: Sequence[np.ndarray], enhancer: nn.Module | None, device: str) -> Tensor:
    """(N, H, W, 3) in 0–1, from 16-bit frames. Lit frames pass by the enhancer."""
    batch = torch.from_numpy(np.stack(frames)).to(device).float().div_(65535)
    if enhancer is not None:
        exposures = [measure(frame) for frame in frames]
        shares = torch.tensor([strength(exposure) for exposure in exposures])
        if len(dark := shares.nonzero()[:, 0]):
            lifted = enhancer(batch[dark], torch.from_numpy(np.stack(exposures))[dark].to(device))
            batch[dark] = batch[dark].lerp(lifted.float().clamp(0, 1), shares[dark].view(-1, 1, 1, 1).to(device))
    return batch
