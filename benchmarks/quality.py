"""Each model's scores on folders of pairs, whose `low` and `high` hold the same names, and on unpaired sets."""

import argparse
import tempfile
from pathlib import Path

from tapetum.flows import enhance, score
from tapetum.flows.scoring import Scores

from .harness import row


def fidelity(scores: Scores) -> list[str]:
    return [f"{scores.psnr_matched:.2f} / {scores.ssim_matched:.3f}", f"{scores.psnr:.2f} / {scores.ssim:.3f}"]


def cells(model: str, options: argparse.Namespace, folder: Path) -> list[str]:
    def scored(source: Path, metrics: str, reference: Path | None = None) -> Scores:
        result = source if model == "input" else Path(tempfile.mkdtemp(dir=folder))
        if model != "input":
            enhance(source, result, model=model, store=folder / "store")
        return score(result, reference=reference, metrics=metrics, niqe=options.niqe, store=folder / "store")

    dark = scored(options.pairs / "low", "fidelity,niqe,sift", options.pairs / "high")
    lit = [one["psnr"] for one in scored(options.pairs / "high", "fidelity", options.pairs / "high").each]
    figures = [*fidelity(dark), f"{dark.niqe:.2f}", f"{100 * dark.match_rate:.1f}%"]
    figures.append(f"{sum(value >= 100 for value in lit)} copied; {min(lit):.1f}")
    for pairs in options.more_pairs:
        figures.append(fidelity(scored(pairs / "low", "fidelity", pairs / "high"))[0])
    return figures + [f"{scored(unpaired, 'niqe').niqe:.2f}" for unpaired in options.unpaired]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--niqe", type=Path, required=True, help="NIQE's parameters")
    parser.add_argument("--more-pairs", type=Path, nargs="*", default=[], help="for the matched figures alone")
    parser.add_argument("--unpaired", type=Path, nargs="*", default=[], help="for NIQE alone")
    parser.add_argument("--models", nargs="+", default=["input", "compact", "two-stage", "resem", "tone-map", "clahe"])
    options = parser.parse_args()
    others = (folder.name for folder in options.more_pairs + options.unpaired)
    row("model", "matched PSNR / SSIM", "plain", "NIQE", "match rate", "lit images; least PSNR", *others)
    for model in options.models:
        with tempfile.TemporaryDirectory() as name:
            row(model, *cells(model, options, Path(name)))


if __name__ == "__main__":
    main()
