"""From well-lit photographs to an enhancer's weights file."""

import hashlib
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..enhance import weights
from ..enhance.compact import Compact
from ..enhance.models import Model
from ..errors import InputError
from . import compact_recipe
from .trainer import optimise


def train_enhancer(
    photographs: Sequence[np.ndarray],
    *,
    steps: int,
    seed: int,
    device: str,
    start: Model | None,
    on_step: Callable[[int], None],
) -> bytes:
    """Train on 8-bit colour photographs, afresh or from `start`. After each step, `on_step` gets the total."""
    started = time.monotonic()
    torch.manual_seed(seed)
    model = Compact() if start is None else weights.load(start.weights or b"", start.name).train()
    if not isinstance(model, Compact):
        raise InputError(f"{start and start.name}: not a compact model; start from one, or from nothing")
    model.to(device, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    phases = compact_recipe.phases(model, photographs, steps, seed, fine=start is not None)
    total = sum(phase.steps for phase in phases)
    losses = {phase.name: round(optimise(phase, lambda _: on_step(total)), 5) for phase in phases}
    digest = hashlib.sha256()
    for photograph in photographs:
        digest.update(photograph.tobytes())
    training = {
        "recipe": "compact",
        "steps": steps,
        "seed": seed,
        "photographs": len(photographs),
        "photographs_sha256": digest.hexdigest(),
        "losses": losses,
        "device": device,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "seconds": round(time.monotonic() - started),
    }
    if start and start.weights:
        training["start"] = {"sha256": start.sha256, **weights.read_header(start.weights)["training"]}
    return weights.dump(model, "compact", {"widths": model.refiner.widths}, training)
