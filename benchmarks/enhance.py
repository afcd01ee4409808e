"""A folder of dark images, files to files: Tapetum beside two plain loops and a Ray Data pipeline."""

import argparse
import shutil
import tempfile
from pathlib import Path

from . import limits
from .harness import row, tapetum, timed
from .inputs import dark_folder, dark_frames

CONTENDERS = ("zero-dce-loop", "loop", "ray-data", "bare-worker", "local", "ray")


def throughput(folder: Path, frames: int, suffix: str, contenders: list[str]) -> None:
    source = dark_folder(folder / "in", frames, 752, 464, suffix)
    row("contender", "frames", "seconds", "frames/s", "MB")
    for name in contenders:
        count, out = frames, folder / name
        if name in ("local", "ray"):
            seconds, megabytes, _ = tapetum(folder, "enhance", source, out, "--model", "fast", "--executor", name)
        elif name == "zero-dce-loop":  # too slow for the whole folder, so its start-up is not counted against it
            few = dark_folder(folder / "few", count := max(16, frames // 30), 752, 464, suffix)
            _, megabytes, printed = timed("benchmarks.contenders", name, few, out)
            seconds = printed["seconds"]
        else:
            seconds, megabytes, _ = timed("benchmarks.contenders", name, source, out)
        assert sum(file.is_file() for file in out.iterdir()) == count
        shutil.rmtree(out)
        row(name, count, seconds, count / seconds, megabytes)
    samples = dark_frames(752, 464, 4)
    for name, each in (("model alone", limits.enhancer(samples)), ("codecs alone", limits.codecs(samples, suffix))):
        row(name, "", "", 1 / each, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--contenders", nargs="+", choices=CONTENDERS, default=[c for c in CONTENDERS if c != "bare-worker"]
    )
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--suffix", choices=["png", "jpg"], default="png")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        throughput(Path(folder), options.frames, options.suffix, options.contenders)


if __name__ == "__main__":
    main()
