"""Cutting a large frame into overlapping tiles whose results join without seams."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

ALIGNMENT = 16  # the networks' coarsest stride: every tile must see the same grid
MARGIN = 48  # more than an output pixel of the compact model can see

Region = tuple[slice, slice]


class Tile(NamedTuple):
    """The region of a frame that is read, the part of its result that is kept, and where that goes."""

    read: Region  # in the frame, margins included
    keep: Region  # in the tile
    write: Region  # in the frame


def _spans(length: int, longest: int, margin: int) -> list[tuple[slice, slice, slice]]:
    if length <= longest:
        whole = slice(0, length)
        return [(whole, whole, whole)]
    count = math.ceil(length / ((longest - 2 * margin) // ALIGNMENT * ALIGNMENT))
    step = math.ceil(length / count / ALIGNMENT) * ALIGNMENT
    spans = []
    for start, stop in pairwise([*range(0, length, step), length]):
        first = max(0, start - margin)
        spans.append((slice(first, stop + margin), slice(start - first, stop - first), slice(start, stop)))
    return spans


def tiles(height: int, width: int, max_pixels: int, margin: int = MARGIN) -> Iterator[Tile]:
    """Tiles of at most `max_pixels`, which must be at least (4 × margin)², that cover a frame."""
    side = math.isqrt(max_pixels)
    rows, columns = max(side, max_pixels // width), max(side, max_pixels // height)
    for down, across in product(_spans(height, rows, margin), _spans(width, columns, margin)):
        yield Tile(*zip(down, across, strict=True))
