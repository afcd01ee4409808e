"""A training's whole state in one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ..errors import TapetumError
from ..named_weights import read_header
from ..storage import Location

Stateful = nn.Module | torch.optim.Optimizer


class Position(NamedTuple):
    """How far a training has got."""

    steps: int
    losses: dict[str, float]


def _tensors(learner: Stateful) -> dict[str, Tensor]:
    if isinstance(learner, nn.Module):
        return learner.state_dict()
    states = learner.state_dict()["state"]
    return {f"{number}.{name}": tensor for number, state in states.items() for name, tensor in state.items()}


def _restore(learner: Stateful, tensors: dict[str, Tensor]) -> None:
    if isinstance(learner, nn.Module):
        learner.load_state_dict(tensors)
        return
    parameters, states = learner.param_groups[0]["params"], defaultdict(dict)
    for key, tensor in tensors.items():
        number, name = key.split(".")
        # Fused optimisers take it that a moment is laid out in memory as its parameter is.
        like = parameters[int(number)]
        states[int(number)][name] = tensor if name == "step" else torch.empty_like(like).copy_(tensor)
    learner.load_state_dict(learner.state_dict() | {"state": states})


@dataclass
class Checkpoint:
    """Saves a training's state, and restores it."""

    file: Location
    learners: Sequence[Stateful]
    rng: np.random.Generator

    def save(self, position: Position) -> None:
        tensors = {
            f"{number}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for number, learner in enumerate(self.learners)
            for name, tensor in _tensors(learner).items()
        }
        header = {"position": position, "rng": self.rng.bit_generator.state}
        self.file.write(safetensors.torch.save(tensors, {"tapetum": json.dumps(header)}))

    def restore(self) -> Position:
        if self.file.stat() is None:
            return Position(0, {})
        try:
            tensors, header = safetensors.torch.load(data := self.file.read()), read_header(data)
            for number, learner in enumerate(self.learners):
                prefix = f"{number}/"
                _restore(learner, {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)})
        except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise TapetumError(f"{self.file}: the checkpoint is damaged; delete it to start again") from error
        self.rng.bit_generator.state = header["rng"]
        return Position(*header["position"])
