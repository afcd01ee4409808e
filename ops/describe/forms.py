"""From tokens to the final descriptor. Each form is rows of bytes, as stored, so stored and fresh frames agree."""

from collections.abc import Iterable
from typing import get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .adapter import Tokens
from .fit import Fit, Form
from .vlad import vlad


def _to_bytes(vectors: Tensor) -> Tensor:
    """Only direction matters, so the scale is not kept."""
    peak = vectors.abs().amax(-1, keepdim=True).clamp_min(1e-12)
    return (vectors * (127 / peak)).round_().to(torch.int8).view(torch.uint8)


def from_bytes(rows: Tensor) -> Tensor:
    return functional.normalize(rows.view(torch.int8).float(), dim=-1)


def pack_tokens(tokens: Tokens) -> Tensor:
    weights = tokens.weights.float().contiguous().view(torch.uint8)
    return torch.cat([_to_bytes(tokens.vectors).flatten(1), weights], dim=1)


def unpack_tokens(rows: Tensor, channels: int) -> Tokens:
    count = rows.shape[1] // (channels + 4)
    vectors, weights = rows.split([count * channels, count * 4], dim=1)
    return Tokens(
        from_bytes(vectors.unflatten(1, (count, channels))),
        weights.flatten().clone().view(torch.float32).view(-1, count),
    )


class Forms:
    """Converts a frame's record from one form to a later one."""

    def __init__(self, fit: Fit, device: str = "cpu") -> None:
        self._centres = torch.tensor(fit.centres, device=device)
        self._projection = [torch.tensor(a, device=device).float() for a in (fit.mean, fit.basis) if a is not None]

    def advance(self, rows: Tensor, form: Form, to: Form) -> Tensor:
        steps = get_args(Form)[get_args(Form).index(form) : get_args(Form).index(to)]
        if "tokens" in steps:
            rows = _to_bytes(vlad(unpack_tokens(rows, self._centres.shape[1]), self._centres))
        if "full" in steps:
            vectors = from_bytes(rows)
            if self._projection:
                mean, basis = self._projection
                vectors = functional.normalize((vectors - mean) @ basis)
            rows = vectors.half().view(torch.uint8)
        return rows

    def advance_stored(self, rows: np.ndarray, form: Form, to: Form) -> np.ndarray:
        return torch.cat([self.advance(some, form, to) for some in torch.tensor(rows).split(64)]).numpy()


def fit_projection(centres: np.ndarray, batches: Iterable[np.ndarray], width: int) -> Fit:
    """PCA of frames in full form, by one round of subspace iteration. It is not whitened."""
    vectors = from_bytes(torch.from_numpy(np.concatenate(list(batches))))
    if vectors.shape[1] <= width:
        return Fit(centres)
    mean = vectors.mean(0)
    vectors -= mean
    start = torch.randn(len(vectors), width, generator=torch.Generator().manual_seed(0))
    basis = torch.linalg.qr(vectors.T @ start)[0]
    basis = torch.linalg.qr(vectors.T @ (vectors @ basis))[0]
    return Fit(centres, mean.numpy(), basis.half().numpy())
