"""Settings from TOML, checked so that a fault is named along with its likeliest correction."""

import difflib
import posixpath
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from .errors import InputError
from .sources.text import Table
from .storage import Location, S3Path

_MOST_BYTES = 1 << 20
_MOST_DOTS = 500  # on a line: tomllib takes quadratic time over a dotted key
_WANTED = {
    "string": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "list": "a list, in square brackets",
    "tuple": "a list, in square brackets",
    "model": "a table, under a heading in square brackets",
    "dict": "a table, under a heading in square brackets",
}


def listed(value: Any) -> Any:
    """For a list that is typed as "a, b"."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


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


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower()[:100], list(known), 1, 0)[0]


def _keys(model: type[BaseModel], table: str = "") -> Iterator[tuple[str, str]]:
    """Every key, with the table that it belongs in."""
    for name, field in model.model_fields.items():
        yield table, name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, name)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic would take true for 1."""
        kind = cls.model_fields[info.field_name or ""].annotation
        return str(value).lower() if isinstance(value, bool) and {kind, *get_args(kind)} & {int, float} else value

    @classmethod
    def parsed(cls, values: dict[str, Any], origin: object, manual: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise InputError(f"{origin}: {cls._explain(fault, manual)}") from error

    @classmethod
    def _explain(cls, fault: Any, manual: str) -> str:
        place, kind, given = fault["loc"], fault["type"], f"{fault['input']!r:.60}"
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in place)
        if kind == "extra_forbidden":
            table, keys = place[0] if len(place) > 1 else "", list(_keys(cls))
            near = nearest(place[-1], (name for home, name in keys if home == table))
            if near != place[-1].lower() and (homes := [home for home, name in keys if name == place[-1].lower()]):
                return f"unknown key {key}; it belongs {f'under [{homes[0]}]' if homes[0] else 'above the first table'}"
            return f"unknown key {key}; the nearest is {near}"
        if kind == "missing":
            return f"{key} is missing; add it, as {manual} shows"
        if kind == "literal_error":
            choices = fault["ctx"]["expected"].split("'")[1::2]
            near = nearest(str(fault["input"]), choices)
            return f"{key}: {given} is unknown; the nearest of {', '.join(choices)} is {near}"
        if wanted := _WANTED.get(kind.partition("_")[0]) if not kind.endswith(("short", "long")) else None:
            return f"{key}: {given} is of the wrong type; give {wanted}"
        message = fault["msg"].removeprefix("Value error, ")
        return f"{key}{': ' if key else ''}{message[0].lower()}{message[1:]}; see {manual}"
