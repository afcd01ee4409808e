"""The `tapetum` program."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from .arguments import build_parser


def run(argv: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    parser = build_parser()
    arguments = vars(parser.parse_args(argv))
    if "action" not in arguments:
        parser.error("name a command")

    from ..ops.errors import TapetumError
    from . import catalog, commands, schedules
    from .printing import print_error, print_json

    action, as_json = arguments.pop("action"), arguments.pop("json", False)
    [command] = (getattr(module, action) for module in (commands, catalog, schedules) if hasattr(module, action))
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its notices
            report = command(**arguments)
    except TapetumError as error:
        print_error(str(error))
        if as_json:
            print_json({"error": str(error)})
        return error.exit_code
    except KeyboardInterrupt:
        print_error("interrupted; the same command will carry on from here")
        return 130
    for warning in report.warnings:
        print_error(warning)
    print_json(report.data) if as_json else print(report.text)
    return report.exit_code


def _interrupt(*_: object) -> None:
    if outage := sys.modules.get("tapetum.ops.storage.outage"):
        outage.give_up.set()
    raise KeyboardInterrupt


def main() -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none is garbage
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, `head` for instance, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    gc.freeze()  # or the interpreter would go through them all again as it leaves
    sys.exit(code)
