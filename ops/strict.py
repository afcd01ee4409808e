"""Typed settings, checked so that a fault is named along with its likeliest correction. It imports only pydantic."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from .errors import InputError, UnknownOptionError

Part = TypeVar("Part", bound=BaseModel)
_BOUNDS = {
    "greater_than": "over {:g}",
    "greater_than_equal": "{:g} or more",
    "less_than": "under {:g}",
    "less_than_equal": "{:g} or less",
}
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


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower()[:100], list(known), 1, 0)[0]


def _keys(model: type[BaseModel], table: str = "") -> Iterator[tuple[str, str]]:
    """Every key, with the table that it belongs in."""
    for name, field in model.model_fields.items():
        yield table, name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, name)


def _first_fault(error: ValidationError) -> Any:
    """A mistyped key explains the faults that follow from it."""
    return min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")


class Strict(BaseModel):
    """Settings that refuse an unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic would take true for 1."""
        kind = cls.model_fields[info.field_name or ""].annotation
        return str(value).lower() if isinstance(value, bool) and {kind, *get_args(kind)} & {int, float} else value

    @classmethod
    def parsed(cls, values: Mapping[str, Any], origin: object, manual: str) -> Self:
        """From a file's keys."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = _first_fault(error)
            key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
            raise InputError(f"{origin}: {cls._explain(fault, key, manual)}") from error

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """From keyword arguments. One that is None is left at its default."""
        given = {name: value for name, value in arguments.items() if value is not None or name not in cls.model_fields}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            name = str((fault := _first_fault(error))["loc"][0])
            if name not in cls.model_fields:
                raise UnknownOptionError(
                    f"unknown option {name}; the nearest is {nearest(name, cls.model_fields)}"
                ) from None
            raise InputError(cls._explain(fault, cls.flag(name), "--help")) from error

    @classmethod
    def flag(cls, name: str) -> str:
        """A field's name on the command line."""
        extra: Any = cls.model_fields[name].json_schema_extra or {}
        return extra.get("flag") or f"--{name.replace('_', '-')}"

    def part(self, kind: type[Part]) -> Part:
        """Those of these settings that `kind` declares, and that were given."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields), exclude_unset=True))

    @classmethod
    def _explain(cls, fault: Any, key: str, manual: str) -> str:
        place, kind = fault["loc"], fault["type"]
        given = "its value" if "command" in place else f"{fault['input']!r:.60}"  # a command line may hold a token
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
        if kind.startswith(("greater_than", "less_than")):
            [bound] = fault["ctx"].values()
            return f"{key}: {given} is out of range; give {_BOUNDS[kind].format(bound)}"
        message = fault["msg"].removeprefix("Value error, ")
        return f"{key}{': ' if key else ''}{message[0].lower()}{message[1:]}; see {manual}"
