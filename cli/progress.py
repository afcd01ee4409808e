"""A progress bar on stderr, with rate and time left."""

import sys
from typing import Self

from tqdm import tqdm


class ProgressBar:
    """Appears once a stage has taken a second. In a log file it is written every ten."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or (stage, total) != (self._stage, self._bar.total) or done == 0 < self._bar.n == total:
            self.__exit__()
            interval = 0.2 if sys.stderr.isatty() else 10
            self._stage = stage
            self._bar = tqdm(
                desc=stage,
                total=total,
                unit=f" {stage}" if stage in ("frames", "steps", "trials") else "",
                bar_format=None if total else "{desc} [{elapsed}]",
                mininterval=interval,
                miniters=0,
                delay=max(1, interval),
                smoothing=0.05,
                dynamic_ncols=True,
            )
        self._bar.update(max(0, done - self._bar.n))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
