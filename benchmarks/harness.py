"""Timing a whole process, and the data to time it on."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import psutil

from tapetum.ops.enhance.darken import darken
from tapetum.ops.scenes import draw_warehouse


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident size of its largest process
    printed: Any  # its stdout, if that is JSON


def timed(*arguments: object) -> Timing:
    """Run `python -m ...` from a cold start."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    while True:
        try:
            printed, _ = process.communicate(timeout=0.5)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                peak = max(peak, *(member.memory_info().rss for member in [process, *process.children(True)]))
    seconds = time.perf_counter() - started
    if process.returncode:
        raise SystemExit(f"{arguments} exited with {process.returncode}")
    return Timing(seconds, peak / 1e6, json.loads(printed) if printed.startswith("{") else None)


def tapetum(folder: Path, *arguments: object) -> Timing:
    return timed("tapetum.cli", *arguments, "--store", folder / "store", "--json")


def dark_frames(width: int, height: int) -> list[np.ndarray]:
    return [darken(draw_warehouse(seed, height, width), 1 / 100, np.random.default_rng(seed)) for seed in range(16)]


def dark_folder(folder: Path, count: int, width: int, height: int, suffix: str = "png") -> Path:
    """Sixteen pictures, linked under `count` names."""
    folder.mkdir(parents=True)
    frames = dark_frames(width, height)
    for index in range(count):
        if index < len(frames):
            cv2.imwrite(str(folder / f"{index:06}.{suffix}"), frames[index])
        else:
            os.link(folder / f"{index % len(frames):06}.{suffix}", folder / f"{index:06}.{suffix}")
    return folder


def row(*cells: object) -> None:
    texts = (f"{cell:.{2 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
