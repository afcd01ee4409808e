"""Real night footage: what each model does for matching and for tone, beside the raw frames and a plain gamma."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from tapetum.flows import enhance, score

from .harness import row

GAMMA = np.rint(255 * (np.arange(256) / 255) ** (1 / 2.2)).astype(np.uint8)


def treated(source: Path, model: str, folder: Path) -> Path:
    if model == "raw":
        return source
    result = folder / source.name
    if model != "gamma":
        enhance(source, result, model=model, store=folder / "store")
        return result
    for file in filter(Path.is_file, source.rglob("*")):
        (copy := result / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        if (pixels := cv2.imread(str(file), cv2.IMREAD_UNCHANGED)) is None:
            copy.write_bytes(file.read_bytes())
        else:
            cv2.imwrite(str(copy), GAMMA[pixels])
    return result


def cell(source: Path, gap: int | None, model: str, folder: Path) -> str:
    found = score(treated(source, model, folder), raw=source, gap=gap, metrics="night", store=folder / "store")
    matches = f"{found.matches_over_raw:.2f}×; " if gap else ""
    detail = "-" if found.detail is None else f"{found.detail:.2f}"  # there may be no lit parts
    return f"{matches}{detail} / {found.black:.0f} / {found.shadows:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", metavar="FOLDER[:GAP]", help="of 8-bit frames; GAP if it is a sequence")
    parser.add_argument("--models", nargs="+", default=["raw", "gamma", "clahe", "tone-map", "compact"])
    options = parser.parse_args()
    sources = [(Path(path), int(gap) if gap else None) for path, _, gap in (s.partition(":") for s in options.sources)]
    row("matches; detail / black / shadows", *(path.name for path, _ in sources))
    for model in options.models:
        with tempfile.TemporaryDirectory() as name:
            row(model, *(cell(path, gap, model, Path(name)) for path, gap in sources))


if __name__ == "__main__":
    main()
