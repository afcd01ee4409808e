"""The SLAM engines by name."""

import os
from collections.abc import Callable

from ...errors import InputError
from ..suite import Suite
from .command import Command
from .engine import Engine
from .orbslam2 import OrbSlam2
from .orbslam3 import OrbSlam3

ENGINES: dict[str, Callable[[Suite], Engine]] = {"orbslam2": OrbSlam2, "orbslam3": OrbSlam3, "command": Command}


def engine_for(suite: Suite) -> Engine:
    """By default: the command if there is one, else ORB-SLAM2 if it is set up, else ORB-SLAM3."""
    default = "command" if suite.command else "orbslam2" if os.environ.get("TAPETUM_ORBSLAM2") else "orbslam3"
    if suite.command and suite.engine not in (None, "command"):
        raise InputError(f"a command is given, but the engine is {suite.engine}; leave one of them out")
    return ENGINES[suite.engine or default](suite)
