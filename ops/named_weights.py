"""A model's weights by its name or its file. It imports no torch."""

import json
from collections.abc import Sequence
from importlib import resources
from typing import Any

from .errors import InputError
from .storage import PathLike, locate

_MOST_BYTES = 1 << 30


def find_weights(
    model: PathLike, package: str, shipped: Sequence[str], weightless: Sequence[str]
) -> tuple[str, bytes | None]:
    """The model's name and weights. Those of `shipped` lie in the package's `weights` folder."""
    if isinstance(model, str) and (name := model.lower()) in (*shipped, *weightless):
        own = resources.files(package) / "weights" / f"{name}.safetensors"
        return name, own.read_bytes() if name in shipped else None
    file = locate(model)
    if (entry := file.stat()) is None:
        names = ", ".join([*shipped, *weightless])
        raise InputError(f"{model}: no such model or weights file; choose {names} or a .safetensors file")
    if entry.size > _MOST_BYTES:
        raise InputError(f"{file}: weights files are limited to 1 GiB; check that this is one")
    return str(file), file.read()


def read_header(data: bytes) -> dict[str, Any]:
    """The library reads metadata only from a local path; the format puts it after an 8-byte length."""
    length = int.from_bytes(data[:8], "little")
    return json.loads(json.loads(data[8 : 8 + length])["__metadata__"]["tapetum"])
