"""Weights files: safetensors, with the format version, architecture and provenance in the header."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import nn

from .errors import InputError
from .named_weights import read_header

FORMAT = 2
Module = TypeVar("Module", bound=nn.Module)


def dump(model: nn.Module, architecture: str, arguments: dict[str, Any], training: dict[str, Any]) -> bytes:
    header = {"format": FORMAT, "architecture": architecture, "arguments": arguments, "training": training}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in model.state_dict().items()}
    return safetensors.torch.save(tensors, {"tapetum": json.dumps(header, sort_keys=True)})


def load(data: bytes, name: str, kind: str, architectures: Mapping[str, Callable[..., Module]]) -> Module:
    """Build the model that a weights file describes. `name` and `kind` are for error messages."""
    remedy = f"use a file written by `tapetum train {kind}`"
    try:
        tensors = safetensors.torch.load(data)
        header = read_header(data)
        if header["format"] > FORMAT:
            raise InputError(f"{name}: weights format {header['format']} is from a later release; upgrade Tapetum")
        model = architectures[header["architecture"]](**header["arguments"])
        model.load_state_dict(tensors)
    except safetensors.SafetensorError as error:
        raise InputError(f"{name}: not a whole safetensors file ({error}); {remedy}") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name}: these weights are not those of a Tapetum {kind}; {remedy}") from error
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{name}: the weights hold NaN or infinity; train them again")
    return model.eval()
