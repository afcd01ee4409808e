"""A folder of dark images, files to files: Tapetum beside two plain loops and a Ray Data pipeline."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from .harness import dark_folder, row, tapetum, timed

CONTENDERS = ("zero-dce-loop", "loop", "ray-data", "bare-worker", "local", "ray")


def throughput(folder: Path, frames: int, suffix: str, contenders: list[str]) -> None:
    source = dark_folder(folder / "in", frames, 752, 464, suffix)
    row("contender", "frames", "seconds", "frames/s", "MB")
    for name in contenders:
        count, out = frames, folder / name
        if name in ("local", "ray"):
            seconds, megabytes, _ = tapetum(folder, "enhance", source, out, "--executor", name)
        elif name == "zero-dce-loop":  # too slow for the whole folder, so its start-up is not counted against it
            few = dark_folder(folder / "few", count := max(16, frames // 30), 752, 464, suffix)
            _, megabytes, printed = timed("benchmarks.contenders", name, few, out)
            seconds = printed["seconds"]
        else:
            seconds, megabytes, _ = timed("benchmarks.contenders", name, source, out)
        assert sum(file.is_file() for file in out.iterdir()) == count
        shutil.rmtree(out)
        row(name, count, seconds, count / seconds, megabytes)


def latency(folder: Path) -> None:
    source = dark_folder(folder / "fifteen", 15, 600, 400)
    row("command", "median seconds of 5")
    row("--help", statistics.median(timed("tapetum.cli", "--help").seconds for _ in range(5)))
    row(
        "15 images",
        statistics.median(tapetum(folder / f"{n}", "enhance", source, folder / f"o{n}").seconds for n in range(5)),
    )
    row("again", statistics.median(tapetum(folder / "0", "enhance", source, folder / "o0").seconds for _ in range(5)))


def memory(folder: Path) -> None:
    row("frames of 192×128", "seconds", "MB")
    for count in (1000, 10000):
        source = dark_folder(folder / f"in{count}", count, 192, 128)
        row(count, *tapetum(folder, "enhance", source, folder / f"out{count}", "--executor", "local")[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["throughput", "latency", "memory"])
    parser.add_argument(
        "--contenders", nargs="+", choices=CONTENDERS, default=[c for c in CONTENDERS if c != "bare-worker"]
    )
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--suffix", choices=["png", "jpg"], default="png")
    options = parser.parse_args()
    parts = {
        "throughput": lambda folder: throughput(folder, options.frames, options.suffix, options.contenders),
        "latency": latency,
        "memory": memory,
    }
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))
        print()


if __name__ == "__main__":
    main()
