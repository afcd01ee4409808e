"""A frame's description, as workers hand it on."""

from typing import NamedTuple

import numpy as np

from .backbone import WIDTH
from .shrink import GRID

PATCHES = GRID[0] * GRID[1]
KEPT = 328  # patches of a stored frame's local features, at one bit a dimension
BYTES = (PATCHES + KEPT * WIDTH) // 8  # 15,800


class Described(NamedTuple):
    """One frame's descriptor record, and its local features if they are kept."""

    record: np.ndarray  # bytes, in the form that was ordered
    local: np.ndarray | None  # the re-ranker's features: packed bytes to store, or unpacked for a query
