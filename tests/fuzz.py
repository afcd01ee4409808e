"""Seeded mutations of every text file that Tapetum parses: `python -m tests.fuzz 50000`.

Each must give a result or a one-line error, within 5 s and 2 GB more of address space.
"""

import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import psutil

from tapetum.flows import slam_score
from tapetum.flows.reprocessing import open_config
from tapetum.ops.errors import TapetumError
from tapetum.ops.slam.sequence import open_sequence
from tapetum.ops.slam.suite import SequenceSpec, Suite
from tapetum.ops.storage import locate
from tapetum.ops.threads import Threads
from tests import datasets

WORDS = [
    *("", "0", "-1", "-0", "nan", "inf", "-inf", "1e308", "1e999", "1e-320", "9" * 40, "9" * 5000, "0x10", "1_0", "١٢"),
    *(
        ",",
        ";",
        "\t",
        '"',
        "'",
        "#",
        "\n",
        "\r",
        "\0",
        "\ufeff",
        "\u2028",
        "../",
        "/",
        "\\",
        "~nobody-x/",
        ".",
        "=",
        "*",
    ),
    *(
        "[",
        "]",
        "[]",
        "{}",
        "[" * 3000,
        "{a=" * 1000,
        "true",
        "null",
        "1979-05-27",
        "&a [*a]",
        "!!python/none",
        "<<: 1",
    ),
    *("x" * 100_000, " " * 100_000, "1 " * 50_000, "1" * 100_000 + "x", "a." * 50_000, "q" * 2000, '"\\u0000"', '""'),
]
SUITE = """variants = ["raw", "w.safetensors"]\nrepeats = 5\ncommand = ["slam", "{output}"]\ntolerance = 0.2
[parameters]\nORBextractor.nFeatures = 900\n[[sequence]]\npath = "a"\nsensor = "mono"\ncalibration = [1, 1, 0, 0]\n"""
SCHEDULE = """source = "logs"\noutput = "out"\nstore = "store"\ntopics = ["/a"]\nschedule = "*/5 3 1-9 * mon"
timezone = "Asia/Tokyo"\n[enhance]\nmodel = "w.safetensors"\ntemporal = "on"\n[index]\nmemory = "2GB"\nthin = true
[slam]\nrepeats = 2\ncommand = ["slam", "{output}"]\n[run]\nworkers = 2\nmax_rejected = "1%"\nstall_minutes = 1.5\n"""


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, stop = rng.choice([word.span() for word in re.finditer(rb"[\w.+-]+|\S", data[:5000])] or [(0, 0)])
        lines, word = data.splitlines(keepends=True) or [b""], rng.choice(WORDS).encode()
        data = rng.choice(
            [
                data[:start] + word + data[stop:],
                data[:start] + word + data[stop:],
                data[:start] + word + data[start:],
                data[:start] + rng.randbytes(1) + data[start + 1 :],
                data.replace(data[start:stop] or b" ", word[:50]),
                data[:start],
                b"".join(rng.choices(lines, k=len(lines))),
            ]
        )
    return data


def targets(folder, threads):
    """By kind of parser: each file, and what reads it."""
    eth3d, euroc = datasets.eth3d(folder / "eth3d"), datasets.euroc(folder / "euroc")
    kitti = datasets.kitti(folder / "kitti") / "sequences/04"
    truths = [
        eth3d / "groundtruth.txt",
        euroc / "mav0/state_groundtruth_estimate0/data.csv",
        folder / "kitti/poses/04.txt",
    ]
    truths[1].write_text(truths[1].read_text().replace("9,9,9", ",".join("9" * 9)))
    (folder / "suite.toml").write_text(SUITE), (folder / "fleet.toml").write_text(SCHEDULE)

    def opens(home, *names, **options):
        return [
            (home / name, lambda: open_sequence(SequenceSpec(path=str(home), **options), threads)) for name in names
        ]

    def scores(file):
        (estimate := folder / f"estimate-{file.name}").write_bytes(file.read_bytes())
        return [(one, lambda: slam_score(file, estimate, align="sim3")) for one in (file, estimate)]

    return {
        "calibration": opens(eth3d, "calibration.txt", "calibration2.txt", "extrinsics_1_2.txt", sensor="stereo")
        + opens(euroc, "mav0/cam0/sensor.yaml", "mav0/cam1/sensor.yaml")
        + opens(kitti, "calib.txt"),
        "association": opens(eth3d, "rgb.txt", "depth.txt")
        + opens(euroc, "mav0/cam0/data.csv")
        + opens(kitti, "times.txt"),
        "trajectory": [pair for file in truths for pair in scores(file)]
        + opens(eth3d, truths[0])
        + opens(euroc, truths[1])
        + opens(kitti, truths[2]),
        "config": [
            (folder / "suite.toml", lambda: Suite.read(locate(folder / "suite.toml"), {})),
            (folder / "fleet.toml", lambda: open_config(folder / "fleet.toml", None)),
        ],
    }


def _too_slow(*_):
    raise KeyboardInterrupt


def fuzz(folder, cases, seed=0):
    """Returns the count of each ending, and an input for each place that failed otherwise."""
    rng, endings, failures = random.Random(seed), Counter(), {}
    signal.signal(signal.SIGALRM, _too_slow)
    with Threads(1) as threads:
        kinds = list(targets(folder, threads).items())
        for _, read in (pair for _, pairs in kinds for pair in pairs):
            read()
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (2 << 30),) * 2)
        warnings.simplefilter("error")
        for number in range(cases):
            kind, pairs = kinds[number % len(kinds)]
            file, read = rng.choice(pairs)
            file.write_bytes(data := mutated(original := file.read_bytes(), rng))
            signal.alarm(5)
            try:
                try:
                    read()
                    endings[kind, "result"] += 1
                except TapetumError as error:
                    assert len(str(error)) < 1000, "the message is too long to read"
                    endings[kind, "error"] += 1
            except BaseException as error:
                frames = traceback.extract_tb(
                    ((type(error) is AssertionError and error.__context__) or error).__traceback__
                )
                ours = [
                    frame for frame in frames if "site-packages" not in frame.filename and "/lib/" not in frame.filename
                ][-1]
                failures[f"{ours.filename}:{ours.lineno} {type(error).__name__}"] = (
                    f"{file.name} {error!s:.90} {data!r:.400}"
                )
                endings[kind, "failure"] += 1
            signal.alarm(0)
            file.write_bytes(original)
    return endings, failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        endings, failures = fuzz(Path(name), *map(int, sys.argv[1:]))
    for key, value in [*sorted(endings.items()), *failures.items()]:
        print(key, value)
    sys.exit(bool(failures))
