"""Waiting for a server that has gone away."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ..errors import PassingError

PATIENCE = 120.0  # seconds
Result = TypeVar("Result")
give_up = threading.Event()  # set on Ctrl-C, so that no thread keeps the program waiting


class Outage:
    """A server that never answered is not waited for: its address is probably wrong."""

    def __init__(self) -> None:
        self._answered = False
        self._since: float | None = None  # shared, so that requests in a row do not each wait in full

    def ride_out(self, request: Callable[[], Result]) -> Result:
        first_failure = None
        while True:
            try:
                result = request()
            except PassingError:
                now = time.monotonic()
                first_failure, self._since = first_failure or now, self._since or now
                waited = now - min(first_failure, self._since or now)
                if not self._answered or waited >= PATIENCE or give_up.wait(min(5, 0.2 + waited / 4)):
                    raise
            else:
                self._answered, self._since = True, None
                return result
