"""DSPFormer: a down- and up-sampling pyramid over the backbone's tokens (eqs 9–10).

Everything that it adds starts at zero, so that untrained it is the plain VLAD baseline.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .adapter import Adapter, Tokens
from .dinov2 import WIDTH, BackboneFeatures
from .reranker import Reranker
from .shrink import GRID

STAGES = 3
_HEADS = 3


def coarser(tokens: Tensor, stage: int) -> Tensor:
    """(N, patches, C) averaged over cells of 2^stage patches a side."""
    side = 2**stage
    return tokens.reshape(len(tokens), GRID[0] // side, side, GRID[1] // side, side, -1).mean((2, 4)).flatten(1, 2)


def _regroup(tokens: Tensor, stage: int) -> Tensor:
    """A stage's tokens, four to a cell of the next."""
    cells = tokens.reshape(len(tokens), GRID[0] >> stage + 1, 2, GRID[1] >> stage + 1, -1)
    return cells.transpose(2, 3).flatten(3).flatten(1, 2)


def finer(tokens: Tensor, stage: int, steps: int = 1) -> Tensor:
    """A stage's tokens, repeated over the cells of one `steps` finer."""
    grid = tokens.unflatten(1, (GRID[0] >> stage, -1))
    return grid.repeat_interleave(2**steps, dim=1).repeat_interleave(2**steps, dim=2).flatten(1, 2)


class _Block(nn.Module):
    """A transformer block whose keys come from `context`: its own level going down, the coarser one going up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        query = self.query(self.norm(x)).unflatten(2, (_HEADS, -1)).transpose(1, 2)
        key, value = self.key_value(self.norm(context)).unflatten(2, (2, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class DSPFormer(Adapter):
    """Its tokens are those of every stage, the finest first: their VLAD is the sum of the stages' VLADs."""

    layers = (8, 10, 12)
    reranker: Reranker  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, width: int = 96) -> None:
        super().__init__(Reranker())
        self.width = width
        self.enter = nn.Linear(len(self.layers) * WIDTH, width)
        self.merge = nn.ModuleList(nn.Linear(4 * width, width) for _ in range(STAGES - 1))
        self.down = nn.ModuleList(_Block(width) for _ in range(STAGES - 1))
        self.up = nn.ModuleList(_Block(width) for _ in range(STAGES - 1))
        self.heads = nn.ModuleList(nn.Linear(width, WIDTH + 1) for _ in range(STAGES))
        for values in self.heads.parameters():
            nn.init.zeros_(values)
        # The shares of the earlier layers and of the coarser stages, and the discount on repeated texture.
        self.dials = nn.Parameter(torch.zeros(len(self.layers) + STAGES - 1))

    def _dials(self) -> list[Tensor]:
        # Scaled so that one learning rate suits these few numbers and the matrices.
        return list((self.dials * 10).split([len(self.layers) - 1, STAGES - 1, 1]))

    def blend(self, features: BackboneFeatures) -> Tensor:
        """The backbone's layers as one set of unit tokens."""
        *earlier, last = (functional.normalize(layer.float(), dim=-1) for layer in features.layers)
        shifts = (share * (layer - last) for share, layer in zip(self._dials()[0], earlier, strict=True))
        return functional.normalize(sum(shifts, last), dim=-1)

    def pyramid(self, features: BackboneFeatures) -> list[Tensor]:
        """F' of every stage."""
        levels = [self.enter(torch.cat(features.layers, dim=-1) * 0.4)]
        for stage, (merge, block) in enumerate(zip(self.merge, self.down, strict=True)):
            merged = merge(_regroup(levels[-1], stage))
            levels.append(block(merged, merged))
        for stage in reversed(range(STAGES - 1)):  # eq. 10
            levels[stage] = self.up[stage](levels[stage] + finer(levels[stage + 1], stage + 1), levels[stage + 1])
        return levels

    def stages(self, blend: Tensor, levels: list[Tensor]) -> list[Tokens]:
        """H^s: each stage's reconstruction of the lit scene's tokens, and how much each should count."""
        with torch.no_grad():
            repeats = ((blend @ blend[:, ::3].mT - 0.7) * 15).sigmoid().sum(-1, keepdim=True) + 0.5
        rarity = repeats ** -self._dials()[2]
        stages = []
        for stage, (head, level) in enumerate(zip(self.heads, levels, strict=True)):
            correction, salience = head(level).float().split([WIDTH, 1], dim=-1)
            vectors = functional.normalize(coarser(blend, stage) + 0.05 * correction, dim=-1)
            stages.append(Tokens(vectors, (2 * salience.sigmoid() * coarser(rarity, stage))[..., 0]))
        return stages

    def joined(self, stages: list[Tokens]) -> Tokens:
        shares = [1, *(share * 4 ** (stage + 1) for stage, share in enumerate(self._dials()[1]))]
        weights = [stage.weights * share for stage, share in zip(stages, shares, strict=True)]
        return Tokens(torch.cat([stage.vectors for stage in stages], dim=1), torch.cat(weights, dim=1))

    def forward(self, features: BackboneFeatures) -> Tokens:
        return self.joined(self.stages(self.blend(features), self.pyramid(features)))
