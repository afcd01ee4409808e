"""Frozen DINOv2-S on torch alone: transformers takes seconds to import, and does not give the attention cheaply."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from .backbone import REPOSITORY, WIDTH

PATCH, DEPTH = 14, 12
_HEADS = 6
_MEAN, _DEVIATION = (0.406, 0.456, 0.485), (0.225, 0.224, 0.229)  # ImageNet's, in B, G, R order
_FINGERPRINT = "02902d92c4ba955f28f7a210405594aea52f2078b80da3874fc2eab19f65787e"


class BackboneFeatures(NamedTuple):
    """What the backbone makes of a batch of frames."""

    layers: list[Tensor]  # each (N, rows × columns, WIDTH), after the final norm
    summary: Tensor  # (N, WIDTH): the class token
    attention: Tensor  # (N, rows × columns): what the class token pays to each patch in the last layer run


def _frozen(layer: nn.Module, weight: Tensor, bias: Tensor) -> nn.Module:
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer.requires_grad_(False)


def _linear(weight: Tensor, bias: Tensor) -> nn.Module:
    return _frozen(nn.Linear(weight.shape[1], weight.shape[0], device="meta"), weight, bias)


def _norm(weight: Tensor, bias: Tensor) -> nn.Module:
    return _frozen(nn.LayerNorm(WIDTH, 1e-6), weight, bias)


class _TransformerBlock(nn.Module):
    """One layer of attention and perceptron."""

    def __init__(self, tensors: dict[str, Tensor], prefix: str) -> None:
        super().__init__()

        def pair(name: str, scale: str | None = None) -> tuple[Tensor, Tensor]:
            weight, bias = tensors[f"{prefix}{name}.weight"], tensors[f"{prefix}{name}.bias"]
            gain = tensors[f"{prefix}{scale}.lambda1"] if scale else None
            return (weight, bias) if gain is None else (weight * gain[:, None], bias * gain)

        weights, biases = zip(*(pair(f"attention.attention.{part}") for part in ("query", "key", "value")), strict=True)
        self.norm1, self.norm2 = _norm(*pair("norm1")), _norm(*pair("norm2"))
        self.qkv = _linear(torch.cat(weights), torch.cat(biases))
        self.mix = _linear(*pair("attention.output.dense", "layer_scale1"))
        self.expand, self.contract = _linear(*pair("mlp.fc1")), _linear(*pair("mlp.fc2", "layer_scale2"))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = self.qkv(self.norm1(x)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        logits = (query[:, :, :1] @ key[:, :, 1:].mT)[:, :, 0] / (WIDTH // _HEADS) ** 0.5
        return x + self.contract(functional.gelu(self.expand(self.norm2(x)))), logits


def _read(data: bytes) -> dict[str, Tensor]:
    """The fingerprint is of the values in half precision, so a copy saved by another program is accepted."""
    remedy = f"use {REPOSITORY}'s model.safetensors"
    try:
        tensors = safetensors.torch.load(data)
    except safetensors.SafetensorError as error:
        raise InputError(f"the backbone is not a whole safetensors file ({error}); {remedy}") from error
    fingerprint = hashlib.sha256()
    for name in sorted(tensors):
        fingerprint.update(name.encode() + tensors[name].half().numpy().tobytes())
    if fingerprint.hexdigest() != _FINGERPRINT:
        raise InputError(f"the backbone's file holds a different model; {remedy}")
    return {name: tensor.float() for name, tensor in tensors.items()}


class Dinov2(nn.Module):
    """The DINOv2-S backbone."""

    mean: Tensor
    deviation: Tensor
    class_token: Tensor

    def __init__(self, data: bytes) -> None:
        super().__init__()
        tensors = _read(data)
        patches, positions = "embeddings.patch_embeddings.projection", tensors["embeddings.position_embeddings"]
        filters = tensors[f"{patches}.weight"].flip(1).permute(0, 2, 3, 1).flatten(1)  # for B, G, R pixels in rows
        self.embed = _linear(filters, tensors[f"{patches}.bias"])
        self.blocks = nn.ModuleList(_TransformerBlock(tensors, f"encoder.layer.{number}.") for number in range(DEPTH))
        self.norm = _norm(tensors["layernorm.weight"], tensors["layernorm.bias"])
        self.register_buffer("mean", torch.tensor(_MEAN))
        self.register_buffer("deviation", torch.tensor(_DEVIATION))
        self.register_buffer("class_token", tensors["embeddings.cls_token"] + positions[:, :1])
        self._native = positions[:, 1:].mT.unflatten(2, (37, 37))
        self._positions: dict[tuple[int, int, torch.device], Tensor] = {}

    def _positioned(self, rows: int, columns: int) -> Tensor:
        if (key := (rows, columns, self.mean.device)) not in self._positions:
            grid = functional.interpolate(self._native, (rows, columns), mode="bicubic")
            self._positions[key] = grid.flatten(2).mT.contiguous().to(self.mean.device)
        return self._positions[key]

    def forward(self, frames: Tensor, layers: Collection[int] = (DEPTH,)) -> BackboneFeatures:
        """`frames` are (N, H, W, 3) in 0–1, with sides in whole patches. Layers count from 1."""
        rows, columns = frames.shape[1] // PATCH, frames.shape[2] // PATCH
        cells = ((frames - self.mean) / self.deviation).reshape(-1, rows, PATCH, columns, PATCH * 3).transpose(2, 3)
        x = self.embed(cells.reshape(len(frames), rows * columns, -1)) + self._positioned(rows, columns)
        x = logits = torch.cat([self.class_token.expand(len(x), -1, -1), x], dim=1)
        kept = []
        for number in range(1, max(layers) + 1):
            x, logits = self.blocks[number - 1](x)
            if number in layers:
                kept.append(self.norm(x))
        return BackboneFeatures([tokens[:, 1:] for tokens in kept], kept[-1][:, 0], logits.float().softmax(-1).mean(1))
