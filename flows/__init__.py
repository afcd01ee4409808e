"""Every command as a typed function. Each is imported on first use, with only what it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checkup import doctor
    from .darkening import darken
    from .demonstration import demo
    from .enhancing import enhance
    from .inspecting import inspect
    from .training import train_enhancer

__all__ = ["darken", "demo", "doctor", "enhance", "inspect", "train_enhancer"]

_MODULES = {
    "darken": "darkening",
    "inspect": "inspecting",
    "demo": "demonstration",
    "doctor": "checkup",
    "enhance": "enhancing",
    "train_enhancer": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
