"""The right to work on a schedule's output, on a disk or in S3. It passes on by itself if its holder dies.

The holder is whoever created the highest-numbered file, which it rewrites as a heartbeat. No clocks are compared:
a lease has lapsed when its file has been watched for a while and has not changed.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from ..ops.errors import MissingFileError, TapetumError
from ..ops.storage import Location

FOLDER = ".tapetum-lease"
BEAT_SECONDS, LAPSE_SECONDS = 3.0, 60.0


class BusyError(TapetumError):
    """Another run holds the lease."""

    def __init__(self, output: Location, holder: dict[str, Any]) -> None:
        self.idle_seconds: float = holder["idle"]
        super().__init__(f"{output}: {holder['who']} on {holder['machine'][0]} is at work here ({holder['stage']})")


def _machine() -> list[Any]:
    """Containers can share a host's name, but not its first process."""
    return [socket.gethostname(), round(psutil.Process(psutil.pids()[0]).create_time())]


def _has_left(holder: dict[str, Any]) -> bool:
    if holder["released"] or holder["machine"] != _machine():
        return holder["released"]
    try:
        return psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Lease:
    """One process's claim on an output."""

    def __init__(self, output: Location, who: str) -> None:
        self._output, self._folder, self._who = output, output / FOLDER, who
        self._stage, self._active = "starting", time.monotonic()
        self._number = 0
        self._lost = False

    def _numbers(self) -> list[int]:
        return sorted(int(entry.name) for entry in self._folder.walk() if entry.name.isdigit())

    def _state(self, *, released: bool = False) -> bytes:
        state = {"who": self._who, "machine": _machine(), "pid": os.getpid(), "stage": self._stage}
        return json.dumps(
            state | {"idle": time.monotonic() - self._active, "beat": time.time(), "released": released}
        ).encode()

    def _take(self, number: int) -> bool:
        if not (self._folder / str(number)).create(self._state()) or (numbers := self._numbers())[-1] != number:
            return False
        self._number = number
        for old in numbers[:-1]:
            (self._folder / str(old)).delete()
        return True

    def acquire(self, waiting: Callable[[str], None], *, patient: bool) -> None:
        """Unless `patient`, a holder that is seen to be alive raises BusyError."""
        seen, since = None, time.monotonic()
        while True:
            number, holder = max(self._numbers(), default=0), None
            with suppress(MissingFileError, ValueError):
                holder = json.loads((self._folder / str(number)).read())
            if (number, holder) != seen:
                if seen and holder and not patient and not _has_left(holder):
                    raise BusyError(self._output, holder)
                seen, since = (number, holder), time.monotonic()
            if holder is None or _has_left(holder) or time.monotonic() > since + LAPSE_SECONDS:
                if self._take(number + 1):
                    return
            else:
                waiting(f"waiting for {holder['who']}")
                time.sleep(min(1, BEAT_SECONDS))

    def note(self, stage: str) -> None:
        """Tell others what the holder is doing. Raises if the lease has passed on."""
        self._stage, self._active = stage, time.monotonic()
        if self._lost:
            raise TapetumError(f"{self._output}: another run took over while this one was cut off; it carries on")

    def renew(self) -> None:
        self._lost |= max(self._numbers(), default=0) > self._number
        if not self._lost:
            (self._folder / str(self._number)).write(self._state())

    @contextmanager
    def kept(self) -> Iterator[None]:
        ending = threading.Event()

        def beat() -> None:
            while not ending.wait(BEAT_SECONDS):
                with suppress(TapetumError):
                    self.renew()

        (heart := threading.Thread(target=beat, name="lease", daemon=True)).start()
        try:
            yield
        finally:
            ending.set()
            heart.join()
            with suppress(TapetumError):
                (self._folder / str(self._number)).write(self._state(released=True))
