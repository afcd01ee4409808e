"""PSNR and SSIM of each model on a folder of pairs, whose `low` and `high` hold files of the same names."""

import argparse
import tempfile
from pathlib import Path

import cv2
import torch

from tapetum.flows import enhance
from tapetum.ops.metrics.fidelity import psnr, ssim

from .harness import row


def scores(results: Path, references: Path) -> torch.Tensor:
    """(pairs, 2)"""
    pairs = (
        [torch.from_numpy(cv2.imread(str(folder / file.name)))[None] / 255 for folder in (results, references)]
        for file in sorted(references.iterdir())
    )
    return torch.stack([torch.cat([psnr(*pair), ssim(*pair)]) for pair in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--models", nargs="+", default=["compact", "tone-map", "clahe"])
    options = parser.parse_args()
    row("model", "PSNR", "SSIM", "lit images unchanged", "their least PSNR")
    for model in options.models:
        with tempfile.TemporaryDirectory() as name:
            for side in ("low", "high"):
                enhance(options.pairs / side, Path(name, side), model=model, store=Path(name, "store"))
            dark, lit = (scores(Path(name, side), options.pairs / "high") for side in ("low", "high"))
        decibels, similarity = dark.mean(0).tolist()
        row(model, decibels, f"{similarity:.3f}", int((lit[:, 0] >= 100).sum()), lit[:, 0].min().item())


if __name__ == "__main__":
    main()
