"""Every command as a typed function. Each is imported on first use, with only what it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adopting import catalog_adopt
    from .cleaning import catalog_gc
    from .demonstration import demo
    from .diagnosing import doctor
    from .enhancing import darken, enhance
    from .evaluating import index_eval
    from .index_upkeep import index_compact, index_info, index_remove
    from .indexing import index_build
    from .inspecting import inspect
    from .querying import PlaceIndex, index_query
    from .reporting import report
    from .reprocessing import reprocess
    from .scheduling import deploy, serve
    from .scoring import score
    from .slam_gating import slam_gate, slam_promote
    from .slam_runs import slam_run
    from .slam_scoring import slam_score
    from .training import train_descriptor, train_enhancer
    from .verifying import catalog_verify

__all__ = [
    "PlaceIndex",
    "catalog_adopt",
    "catalog_gc",
    "catalog_verify",
    "darken",
    "demo",
    "deploy",
    "doctor",
    "enhance",
    "index_build",
    "index_compact",
    "index_eval",
    "index_info",
    "index_query",
    "index_remove",
    "inspect",
    "report",
    "reprocess",
    "score",
    "serve",
    "slam_gate",
    "slam_promote",
    "slam_run",
    "slam_score",
    "train_descriptor",
    "train_enhancer",
]

_MODULES = {
    "catalog_adopt": "adopting",
    "catalog_gc": "cleaning",
    "catalog_verify": "verifying",
    "darken": "enhancing",
    "demo": "demonstration",
    "doctor": "diagnosing",
    "enhance": "enhancing",
    "PlaceIndex": "querying",
    "index_build": "indexing",
    "index_compact": "index_upkeep",
    "index_eval": "evaluating",
    "index_info": "index_upkeep",
    "index_query": "querying",
    "index_remove": "index_upkeep",
    "train_descriptor": "training",
    "inspect": "inspecting",
    "report": "reporting",
    "reprocess": "reprocessing",
    "serve": "scheduling",
    "deploy": "scheduling",
    "score": "scoring",
    "slam_gate": "slam_gating",
    "slam_promote": "slam_gating",
    "slam_run": "slam_runs",
    "slam_score": "slam_scoring",
    "train_enhancer": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
