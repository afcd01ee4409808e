"""The place matcher (eqs 12–13): a small classifier over the mutual matches of two frames' local features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .backbone import WIDTH
from .described import KEPT, PATCHES
from .shrink import GRID

_MATCH = 6  # numbers that describe a match


def _position(patch: Tensor) -> Tensor:
    return torch.stack([patch // GRID[1], patch % GRID[1]], dim=-1).float()


def _agreement(shifts: Tensor, matched: Tensor, spacing: int, tolerance: float) -> Tensor:
    """The share of the 24 patches around each one whose matches moved as its own did."""
    field = torch.where(matched[..., None], shifts, 1e3).mT.unflatten(2, GRID)
    around = functional.unfold(functional.pad(field, [2 * spacing] * 4, value=-1e3), 5, spacing).unflatten(1, (2, 25))
    distances = (around - shifts.mT[:, :, None]).square().sum(1)
    return ((distances / -(2 * tolerance**2)).clamp_min(-20).exp().sum(1) - 1).clamp_min(0) / 24


class Reranker(nn.Module):
    """Scores how likely two frames show one place, from their local features."""

    def __init__(self) -> None:
        super().__init__()
        # It starts as a rotation, which spreads a token's energy so that each sign is worth a bit.
        self.project = nn.Linear(WIDTH, WIDTH)
        nn.init.orthogonal_(self.project.weight)
        nn.init.zeros_(self.project.bias)
        self.worth = nn.Sequential(nn.Linear(_MATCH, 16), nn.SiLU(), nn.Linear(16, 1))
        self.verdict = nn.Linear(2, 1)
        self.verdict.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.zeros(1)})

    def local(self, tokens: Tensor) -> Tensor:
        """(N, PATCHES, WIDTH) of unit length."""
        return functional.normalize(self.project(tokens[:, :PATCHES]), dim=-1)

    @staticmethod
    def pack(local: Tensor, attention: Tensor) -> np.ndarray:
        """(N, BYTES): which patches the class token attends to most, and their signs."""
        chosen = attention.topk(KEPT).indices.sort().values
        mask = torch.zeros_like(attention, dtype=torch.bool).scatter_(1, chosen, True)
        signs = (local > 0).take_along_dim(chosen[..., None], dim=1)
        return np.packbits(torch.cat([mask, signs.flatten(1)], dim=1).cpu().numpy(), axis=1)

    @staticmethod
    def matches(local: Tensor, packed: np.ndarray) -> Tensor:
        """(candidates, PATCHES, 1 + _MATCH) for one query: whether each patch has a mutual match, and its kind."""
        bits = torch.from_numpy(np.unpackbits(packed, axis=1)).to(local.device)
        patches = bits[:, :PATCHES].nonzero()[:, 1].view(-1, KEPT)
        signs = bits[:, PATCHES:].float().sub_(0.5).view(-1, KEPT, WIDTH)
        similarity = signs @ (local.T * (2.5 / WIDTH**0.5))  # about the cosine; (candidates, KEPT, PATCHES)
        best, partner = similarity.max(1)
        own = torch.arange(PATCHES, device=local.device)
        matched = similarity.amax(2).gather(1, partner) == best
        odds = similarity.mul_(12).exp_()
        forward, backward = (best * 12).exp() / odds.sum(1), (best * 12).exp() / odds.sum(2).gather(1, partner)
        shifts = _position(patches.gather(1, partner)) - _position(own)
        near, far = _agreement(shifts, matched, 1, 1.0), _agreement(shifts, matched, 3, 1.5)
        loose = _agreement(shifts, torch.ones_like(matched), 1, 1.0)
        distinct = (forward * backward).sqrt()
        return torch.stack([matched.float(), best, distinct, distinct.sqrt(), 3 * near, 3 * far, loose], dim=-1)

    def forward(self, matches: Tensor, similarity: Tensor) -> Tensor:
        """The log odds that each candidate shows the query's place. `similarity` is of the global descriptors."""
        worth = functional.softplus(self.worth(matches[..., 1:]))[..., 0]
        evidence = ((worth * matches[..., 0]).sum(-1) + 1).log()
        return self.verdict(torch.stack([2 * (evidence - 4), 4 * similarity], dim=-1))[..., 0]
