"""Reading settings from a TOML file."""

import posixpath
import tomllib
from pathlib import Path
from typing import Any

from .errors import InputError
from .sources.text import Table
from .storage import Location, S3Path

_MOST_BYTES = 1 << 20
_MOST_DOTS = 500  # on a line: tomllib takes quadratic time over a dotted key


def anchored(path: str, file: Location) -> str:
    """A path in a settings file is relative to that file."""
    if not path or "://" in path or posixpath.expanduser(path).startswith("/"):
        return path
    if isinstance(folder := file.parent, S3Path):
        return f"s3://{folder.bucket}{posixpath.normpath(posixpath.join('/', folder.key, path))}"
    return str(Path(str(folder), path))


def read_toml(file: Location, what: str) -> dict[str, Any]:
    if (entry := file.stat()) is None:
        raise InputError(f"{file}: no such {what}; check the path")
    if entry.size > _MOST_BYTES:
        raise InputError(f"{file}: a {what} is limited to 1 MiB; check that this is one")
    try:
        text = Table.read(file).text
        if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
            raise ValueError(f"a line has over {_MOST_DOTS} dots")
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not TOML ({error}); correct it") from error
