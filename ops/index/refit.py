"""Fitting centres and projection to the frames that an index holds."""

from collections.abc import Sequence

import numpy as np

from ..describe import fit as ages
from ..describe.fit import Fit, form_for
from .batches import Batch, Converter, sample
from .versions import Version

GROWTH = 4  # times the frames that something was fitted to, at which it is fitted again
_FOR_CENTRES, _FOR_PROJECTION = 256, 16_384  # frames


def is_outgrown(version: Version, rows: int) -> bool:
    if version.fit is None or version.form == "final":
        return version.fit is None and rows > 0
    return rows >= GROWTH * version.fit.frames or (rows > version.fit.frames and form_for(rows) != version.form)


def refit(version: Version, old: Fit | None, batches: Sequence[Batch], rows: int) -> Fit:
    import torch

    from ..describe.forms import fit_projection, unpack_tokens
    from ..describe.vlad import fit_centres

    if old is None or version.form == "tokens":
        stored = [chunk.originals(Converter(None), "tokens") for chunk in sample(batches, _FOR_CENTRES)]
        tokens = unpack_tokens(torch.from_numpy(np.concatenate(stored)), version.models.channels)
        centres = fit_centres(tokens, version.models.centres).numpy()
    else:
        centres = old.centres
    if rows < ages.YOUNG:
        return Fit(centres)
    convert = Converter(Fit(centres))
    vectors = (chunk.originals(convert, "full") for chunk in sample(batches, _FOR_PROJECTION))
    return fit_projection(centres, vectors, ages.WIDEST)
