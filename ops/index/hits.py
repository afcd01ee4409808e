"""What a query returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hit:
    """An indexed frame that a query found."""

    name: str
    source: str
    score: float  # what hits are ordered by: the re-ranker's probability, or without one the similarity
    similarity: float  # cosine of the global descriptors
    stream: str
    time: int | None  # nanoseconds
    pose: list[float] | None  # x, y, z, qx, qy, qz, qw
    file: str
    traversal: str
    number: int  # within the traversal


@dataclass(frozen=True)
class Answer:
    """A query frame, placed as a hit is, and its hits."""

    query: str
    source: str
    stream: str
    time: int | None
    pose: list[float] | None
    file: str
    traversal: str
    number: int
    hits: list[Hit]
