"""A model's weights by its name or its file. It imports no torch."""

from collections.abc import Sequence
from importlib import resources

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
