"""A frame's description, as workers hand it on."""

from typing import NamedTuple

import numpy as np


class Described(NamedTuple):
    record: np.ndarray  # bytes, in the form that was ordered
    local: np.ndarray | None  # the re-ranker's features: packed bytes to store, or unpacked for a query
