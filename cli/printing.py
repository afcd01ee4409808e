"""Results as text or JSON."""

import dataclasses
import json
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any


@dataclasses.dataclass(frozen=True)
class Report:
    """A command's result, ready to print either way."""

    data: Any
    text: str
    exit_code: int = 0
    warnings: Sequence[str] = ()


def printable(text: str) -> str:
    """File and topic names may hold line ends and terminal escapes; show them as text."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def print_error(message: str) -> None:
    print(f"tapetum: {printable(message)}", file=sys.stderr)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


def print_json(data: Any) -> None:
    print(json.dumps(data, default=_plain, indent=2))


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, float):
        return f"{value:.6g}"
    return printable(json.dumps(value, default=_plain) if isinstance(value, dict | list) else str(value))


def size(count: float | None) -> str:
    import humanize

    return "-" if count is None else humanize.naturalsize(count)


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> str:
    if not rows:
        return "(none)"
    columns = columns or list(rows[0])
    lines = [list(columns), *([cell(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def fields(row: Mapping[str, Any]) -> str:
    """One name and value a line; lists of rows follow as tables."""
    tables = {name: value for name, value in row.items() if isinstance(value, list)}
    flat = {}
    for name, value in row.items():
        if name not in tables:
            flat |= (
                {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
            )
    width = max(map(len, flat))
    lines = [f"{name:{width}}  {cell(value)}" for name, value in flat.items() if value is not None]
    return "\n".join([*lines, *(f"\n{name}\n{table(rows)}" for name, rows in tables.items() if rows)])
