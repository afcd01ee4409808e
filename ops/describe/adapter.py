"""What a descriptor model must give, and the two that the backbone gives by itself."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .dinov2 import DEPTH, WIDTH, BackboneFeatures
from .reranker import Reranker


class Tokens(NamedTuple):
    """A batch of frames' tokens, and how much each counts."""

    vectors: Tensor  # (N, T, C), each of unit length
    weights: Tensor  # (N, T)


class Adapter(nn.Module):
    """Turns the backbone's features into weighted tokens. The index pools, projects and stores them."""

    layers: tuple[int, ...] = (DEPTH,)  # of the backbone
    channels = WIDTH
    centres = 32  # of the VLAD vocabulary; with none, the tokens are simply summed

    def __init__(self, reranker: Reranker | None = None) -> None:
        """With a re-ranker, the first tokens must be the patches."""
        super().__init__()
        self.reranker = reranker

    def forward(self, features: BackboneFeatures) -> Tokens:
        raise NotImplementedError


def unweighted(tokens: Tensor) -> Tokens:
    return Tokens(functional.normalize(tokens.float(), dim=-1), torch.ones(tokens.shape[:2], device=tokens.device))


class PlainVlad(Adapter):
    """The baseline: VLAD over the last layer's patches."""

    def forward(self, features: BackboneFeatures) -> Tokens:
        return unweighted(features.layers[-1])


class ClassToken(Adapter):
    """The backbone's own summary of a frame, as its only token."""

    centres = 0

    def forward(self, features: BackboneFeatures) -> Tokens:
        return unweighted(features.summary[:, None])
