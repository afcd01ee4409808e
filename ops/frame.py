"""A frame's identity."""

from typing import NamedTuple


class Frame(NamedTuple):
    """One image of a recording, before it is decoded."""

    name: str  # unique in its recording, and the same at every reading
    stream: str
    time: int | None = None  # of capture, in nanoseconds
    record_time: int | None = None
