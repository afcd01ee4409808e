"""A picture of queries beside their hits. Frames are read from their sources again."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from ..codecs import image_file
from ..enhance.exposure import MEAN, measure
from ..errors import TapetumError
from ..sources import open_source
from ..sources.walk import Walk
from ..storage import locate
from ..threads import Threads
from .hits import Answer

ROWS, HITS = 24, 5
_SIZE, _CAPTION, _GAP = (256, 160), 20, 6
Key = tuple[str, str, str]  # source, file, name


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Dark frames are brightened, or there would be nothing to see."""
    mean = float(measure(pixels)[MEAN])
    gain = 255 / np.iinfo(pixels.dtype).max * (0.35 / (mean + 1e-4) if mean < 0.2 else 1)
    small = cv2.convertScaleAbs(cv2.resize(pixels.astype(np.float32), _SIZE, interpolation=cv2.INTER_AREA), alpha=gain)
    return small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2BGR)


def thumbnails(keys: Iterable[Key], threads: Threads, budget: float = math.inf) -> dict[Key, np.ndarray]:
    """Of those frames that are still where they were. A log is read whole, so `budget` limits the bytes."""
    by_origin = defaultdict(dict)
    for source, file, name in keys:
        alone = image_file.suffix(file) in image_file.SUFFIXES
        by_origin[file if alone else source][posixpath.basename(file) if alone else name] = source, file, name
    found = {}
    for origin, wanted in by_origin.items():
        try:
            source = open_source(locate(origin))
            if (size := sum(file.size for file in source.files)) > budget:
                continue
            budget -= size
            walk = Walk(source, _thumbnail, threads, placed=False)
            found |= {wanted[spot.name]: small for spot, small in walk.frames(lambda s, names=wanted: s.name in names)}
        except TapetumError:
            continue
    return found


def _tile(picture: np.ndarray | None, caption: str) -> np.ndarray:
    tile = np.full((_SIZE[1] + _CAPTION + _GAP, _SIZE[0] + _GAP, 3), 255, np.uint8)
    tile[: _SIZE[1], : _SIZE[0]] = 200 if picture is None else picture
    notes = [(caption, _SIZE[1] + 15)] + [("source not found", _SIZE[1] // 2)] * (picture is None)
    for text, baseline in notes:
        cv2.putText(tile, text, (2, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    return tile


def contact_sheet(answers: Sequence[Answer], threads: Threads) -> np.ndarray:
    """A row for each of up to ROWS queries, evenly spread: the query, then its first hits with their scores."""
    rows = [
        [
            ((one.source, one.file, one.query), "query"),
            *(((h.source, h.file, h.name), f"{h.score:.3f}") for h in one.hits[:HITS]),
        ]
        for one in answers[:: -(-len(answers) // ROWS)]
    ]
    pictures = thumbnails({key for row in rows for key, _ in row}, threads)
    strips = [np.hstack([_tile(pictures.get(key), f"{label}  {key[2][-26:]}") for key, label in row]) for row in rows]
    width = max(strip.shape[1] for strip in strips)
    return np.vstack([np.pad(s, ((0, 0), (0, width - s.shape[1]), (0, 0)), constant_values=255) for s in strips])
