"""The `tapetum` program."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from .arguments import build_parser


def _shown(data: Any, text: str | None, code: int) -> int:
    """Print the text, or else the data as JSON. Gives the exit code."""
    from .printing import print_error, print_json

    try:
        print_json(data) if text is None else print(text)
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as when `head` has seen enough
            print_error(f"the result could not be printed: {error.strerror}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def run(argv: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    parser = build_parser()
    arguments = vars(parser.parse_args(argv))
    if "action" not in arguments:
        parser.error("name a command")

    from ..ops.errors import TapetumError
    from . import catalog, commands, schedules
    from .printing import print_error

    action, as_json = arguments.pop("action"), arguments.pop("json", False)
    [command] = (getattr(module, action) for module in (commands, catalog, schedules) if hasattr(module, action))
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its notices
            report = command(**arguments)
    except TapetumError as error:
        print_error(str(error))
        return _shown({"error": str(error)}, None, error.exit_code) if as_json else error.exit_code
    except KeyboardInterrupt:
        print_error("interrupted; the same command will carry on from here")
        return 130
    for warning in report.warnings:
        print_error(warning)
    return _shown(report.data, None if as_json else report.text, report.exit_code)


def _interrupt(*_: object) -> None:
    if outage := sys.modules.get("tapetum.ops.storage.outage"):
        outage.give_up.set()
    raise KeyboardInterrupt


class _Forgiving(io.FileIO):
    """Standard error. A job goes on though nobody can read its progress."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _open_streams() -> None:
    """A closed one's number would go to the next file that is opened, and libraries would print into that."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    encoding = sys.stdout.encoding
    sys.stderr = io.TextIOWrapper(_Forgiving(2, "w", closefd=False), encoding, "backslashreplace", line_buffering=True)


def main() -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none is garbage
    _open_streams()
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
    for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
        signal.signal(number, _interrupt)
    code = run(sys.argv[1:])
    gc.freeze()  # or the interpreter would go through them all again as it leaves
    sys.exit(code)
