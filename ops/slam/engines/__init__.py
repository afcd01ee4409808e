"""The SLAM engines by name."""

import os
from collections.abc import Callable

from ...errors import InputError
from ...options import EngineOptions
from .command import CommandEngine
from .engine import SlamEngine
from .orbslam2 import OrbSlam2
from .orbslam3 import OrbSlam3

ENGINES: dict[str, Callable[[EngineOptions], SlamEngine]] = {
    "orbslam2": OrbSlam2,
    "orbslam3": OrbSlam3,
    "command": CommandEngine,
}


def engine_for(spec: EngineOptions) -> SlamEngine:
    """By default: the command if there is one, else ORB-SLAM2 if it is set up, else ORB-SLAM3."""
    default = "command" if spec.command else "orbslam2" if os.environ.get("TAPETUM_ORBSLAM2") else "orbslam3"
    if spec.command and spec.engine not in (None, "command"):
        raise InputError(f"a command is given, but the engine is {spec.engine}; leave one of them out")
    return ENGINES[spec.engine or default](spec)
