"""Running another program so that nothing of it outlives its time, or us."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import IO, Any, NamedTuple

import psutil

GRACE = 5  # seconds for a program to leave once it has saved its result
_MAX_LOG = 1 << 30  # bytes; a program stuck in a loop that prints would fill the disk
# The program's group gets a watcher, which kills it when our end of the pipe closes: even if we were killed.
_WATCHED = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class Exit(NamedTuple):
    """How a program ended."""

    code: int | None  # None if it had to be stopped; negative for a signal
    seconds: float


@contextmanager
def process_group(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    arguments = ["/bin/sh", "-c", _WATCHED, "sh", *map(str, command)]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def supervise(
    command: Sequence[object],
    *,
    folder: Path,
    log: IO[bytes],
    timeout: float,
    environment: Mapping[str, str],
    saved: Callable[[], bool],
    stopping: Event,
) -> Exit:
    started = time.monotonic()
    deadline, family = started + timeout, set[psutil.Process]()
    with process_group(command, cwd=folder, stdout=log, stderr=log, env=os.environ | environment) as process:
        try:
            while time.monotonic() < deadline and not stopping.is_set() and log.tell() < _MAX_LOG:
                with suppress(subprocess.TimeoutExpired):
                    return Exit(process.wait(0.25), time.monotonic() - started)
                with suppress(psutil.Error):
                    family.update(psutil.Process(process.pid).children(recursive=True))
                if saved():
                    deadline = min(deadline, time.monotonic() + GRACE)
            return Exit(None, time.monotonic() - started)
        finally:
            for member in family:  # some leave the group
                with suppress(psutil.Error):
                    member.kill()


@contextmanager
def virtual_display() -> Iterator[dict[str, str]]:
    """The environment of a private X server, if Xvfb is installed."""
    if not shutil.which("Xvfb"):
        yield {}
        return
    command = ["Xvfb", "-displayfd", 1, "-nolisten", "tcp", "-screen", 0, "1280x1024x24"]
    with process_group(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        number = server.stdout.readline().strip().decode() if server.stdout else ""
        try:
            yield {"DISPLAY": f":{number}", "WAYLAND_DISPLAY": ""} if number else {}
        finally:
            server.terminate()  # lets it remove its socket
            with suppress(subprocess.TimeoutExpired):
                server.wait(2)
