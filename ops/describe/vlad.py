"""VLAD: a frame's tokens as the sum of their offsets from the nearest centres."""

import torch
from torch import Tensor
from torch.nn import functional

from .adapter import Tokens

_SAMPLE, _ROUNDS = 50_000, 15


def _membership(vectors: Tensor, centres: Tensor) -> Tensor:
    nearest = (vectors.detach() @ centres.T - centres.square().sum(1) / 2).argmax(-1)
    return functional.one_hot(nearest, len(centres)).to(vectors.dtype)


def vlad(tokens: Tokens, centres: Tensor) -> Tensor:
    """(N, centres × C) of unit length, each centre's part normalised first. With no centres, (N, C)."""
    if not len(centres):
        return functional.normalize((tokens.vectors * tokens.weights[..., None]).sum(1))
    shares = _membership(tokens.vectors, centres) * tokens.weights[..., None]
    offsets = shares.mT @ tokens.vectors - shares.sum(1)[..., None] * centres
    return functional.normalize(functional.normalize(offsets, dim=-1, eps=1e-4).flatten(1))


def fit_centres(tokens: Tokens, count: int) -> Tensor:
    """Seeded k-means over the tokens that carry weight."""
    generator = torch.Generator().manual_seed(0)
    vectors = tokens.vectors[tokens.weights > 0]
    vectors = vectors[torch.randperm(len(vectors), generator=generator)[:_SAMPLE]]
    centres = vectors[torch.arange(count) % len(vectors)]
    for _ in range(_ROUNDS if count else 0):
        members = _membership(vectors, centres)
        # Shrunk a little, so that the offsets of a lone frame from its own centres are not all zero.
        centres = members.T @ vectors / (members.sum(0)[:, None] + 1)
    return centres
