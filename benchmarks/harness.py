"""Timing a whole process."""

import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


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
            printed, _ = process.communicate(timeout=0.1 if time.perf_counter() < started + 5 else 1)
            break
        except subprocess.TimeoutExpired:
            for member in [process, *process.children(True)]:
                with suppress(OSError, TypeError):  # it has ended
                    peak = max(
                        peak, int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{member.pid}/status").read_text())[1])
                    )
    seconds = time.perf_counter() - started
    if process.returncode:
        raise SystemExit(f"{arguments} exited with {process.returncode}")
    return Timing(seconds, peak * 1024 / 1e6, json.loads(printed) if printed.startswith("{") else None)


def tapetum(folder: Path, *arguments: object) -> Timing:
    return timed("tapetum.cli", *arguments, "--store", folder / "store", "--json")


def row(*cells: object) -> None:
    texts = (f"{cell:.{2 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
