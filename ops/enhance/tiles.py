"""Cutting a large frame into overlapping tiles whose results join without seams."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

ALIGNMENT = 16  # the networks' coarsest stride: every tile must see the same grid
MARGIN = 80  # more than any output pixel can see
SMALLEST = (4 * MARGIN) ** 2

Window = tuple[slice, slice]


class Tile(NamedTuple):
    read: Window  # in the frame, margins included
    keep: Window  # in the tile
    write: Window  # in the frame


def _spans(length: int, longest: int) -> list[tuple[slice, slice, slice]]:
    if length <= longest:
        whole = slice(0, length)
        return [(whole, whole, whole)]
    count = math.ceil(length / ((longest - 2 * MARGIN) // ALIGNMENT * ALIGNMENT))
    step = math.ceil(length / count / ALIGNMENT) * ALIGNMENT
    spans = []
    for start, stop in pairwise([*range(0, length, step), length]):
        first = max(0, start - MARGIN)
        spans.append((slice(first, stop + MARGIN), slice(start - first, stop - first), slice(start, stop)))
    return spans


def tiles(height: int, width: int, max_pixels: int) -> Iterator[Tile]:
    """Tiles of at most `max_pixels`, which must be at least SMALLEST, that cover a frame."""
    side = math.isqrt(max_pixels)
    rows, columns = max(side, max_pixels // width), max(side, max_pixels // height)
    for down, across in product(_spans(height, rows), _spans(width, columns)):
        yield Tile(*zip(down, across, strict=True))
