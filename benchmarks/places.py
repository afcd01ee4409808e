"""Recall@1 / recall@5 of the default descriptor, and with each of its parts taken away."""

import argparse
import tempfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

from tapetum.flows import index_build, index_eval
from tapetum.ops.describe.adapter import unweighted
from tapetum.ops.describe.dspformer import DSPFormer
from tapetum.ops.describe.reranker import Reranker

from .harness import row
from .place_sets import PlaceSet, gardens_point, validation


class Variant(NamedTuple):
    build: dict[str, Any] | None = None
    query: dict[str, Any] | None = None
    change: AbstractContextManager = nullcontext()
    only_dark: bool = False


def _at_random(local: torch.Tensor, attention: torch.Tensor, pack: Any = Reranker.pack) -> Any:
    return pack(local, torch.rand(attention.shape, generator=torch.Generator().manual_seed(int(attention.argmax()))))


def _finest_level_only(model: DSPFormer, features: Any) -> list[torch.Tensor]:
    levels = _PYRAMID(model, features)
    finest = model.enter(torch.cat(features.layers, dim=-1) * 0.4)
    return [finest + model.up[0].mlp(finest), *levels[1:]]


_PYRAMID, _GLOBAL = DSPFormer.pyramid, {"rerank": False}
VARIANTS = {
    "default": Variant(),
    "sequences of 5": Variant(query={"sequence": 5}),
    "random local features": Variant(
        change=mock.patch.object(Reranker, "pack", staticmethod(_at_random)), only_dark=True
    ),
    "no re-ranking": Variant(query=_GLOBAL),
    "no coarse VLADs": Variant(
        None, _GLOBAL, mock.patch.object(DSPFormer, "joined", lambda _, stages: stages[0]), True
    ),
    "no up-sampling": Variant(None, _GLOBAL, mock.patch.object(DSPFormer, "pyramid", _finest_level_only), True),
    "no pyramid": Variant(None, _GLOBAL, mock.patch.object(DSPFormer, "forward", lambda m, f: unweighted(m.blend(f)))),
    "plain VLAD": Variant({"descriptor": "dinov2-vlad"}),
    "no enhancer": Variant({"model": "none"}, only_dark=True),
    "compact enhancer": Variant({"model": "compact"}, only_dark=True),
}


def measure(name: str, variant: Variant, sets: dict[str, PlaceSet], folder: Path) -> None:
    cells = []
    with variant.change:
        for label, (references, queries, truth) in sets.items():
            if variant.only_dark and "dark" not in label:
                cells.append("")
                continue
            index, store = folder / name / references.name, folder / "store"
            index_build(index, references, store=store, executor="local", **variant.build or {})
            recall = index_eval(index, queries, store=store, **truth, **variant.query or {}).recall
            cells.append(f"{100 * recall[1]:.0f} / {100 * recall[5]:.0f}")
    row(name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gardens-point", type=Path, help="holds day_left, day_right and night_right")
    parser.add_argument("--held-back", type=Path, help="photographs that training has not seen, for validation")
    parser.add_argument("--clips", type=Path, nargs="*", default=[], help="folders of consecutive frames, likewise")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--enhancers", type=Path, nargs="*", default=[], help="more weights to try in the dark")
    options = parser.parse_args()
    variants = {name: VARIANTS[name] for name in options.variants}
    variants |= {file.stem: Variant({"model": file}, only_dark=True) for file in options.enhancers}
    with tempfile.TemporaryDirectory() as name:
        sets = validation(options.held_back, options.clips, Path(name)) if options.held_back else {}
        sets |= gardens_point(options.gardens_point, Path(name)) if options.gardens_point else {}
        row("variant", *sets)
        for label, variant in variants.items():
            measure(label, variant, sets, Path(name))


if __name__ == "__main__":
    main()
