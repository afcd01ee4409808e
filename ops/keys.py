"""The identities that are stored: of inputs, settings and outputs.

Users' finished work is found by them, so the text that is hashed must never change. It is spelled out here,
and follows no class's or field's name.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from .frame import Frame
from .storage.location import Entry


def _joined(values: Iterable[object]) -> str:
    return ", ".join(map(_text, values))


def _entry(entry: Entry) -> str:
    return f"Entry(name={_text(entry.name)}, size={entry.size:d}, version={_text(entry.version)})"


def _frame(frame: Frame) -> str:
    times = f"time={_text(frame.time)}, record_time={_text(frame.record_time)}"
    return f"Frame(name={_text(frame.name)}, stream={_text(frame.stream)}, {times})"


_SPELLINGS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys((type(None), bool, int, float, str, bytes), repr),  # as Python's literals
    tuple: lambda values: f"({_joined(values)}{',' if len(values) == 1 else ''})",
    list: lambda values: f"[{_joined(values)}]",
    dict: lambda pairs: "{" + ", ".join(f"{_text(key)}: {_text(value)}" for key, value in pairs.items()) + "}",
    Entry: _entry,
    Frame: _frame,
}


def _text(value: object) -> str:
    if (spelling := _SPELLINGS.get(type(value))) is None:
        raise TypeError(f"{type(value).__name__} has no spelling in a key; give plain values")
    return spelling(value)


def digest(*values: object) -> str:
    return hashlib.sha256(_text(values).encode()).hexdigest()[:32]
