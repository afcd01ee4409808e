"""A model of options as a command's flags."""

import argparse
from collections.abc import Collection, Iterator
from typing import Any, Literal, get_args, get_origin

from ..ops.options import Flag
from ..ops.strict import Strict


def _kinds(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that it is made of."""
    yield annotation
    if get_origin(annotation) is not Literal:
        for inner in get_args(annotation):
            yield from _kinds(inner)


def add_flags(parser: argparse.ArgumentParser, options: type[Strict], only: Collection[str] = ()) -> None:
    """Values stay as they were typed: the model converts and checks them, as it does a function's or a file's."""
    for name, field in options.model_fields.items():
        if field.description is None or (only and name not in only):
            continue
        extra: Any = field.json_schema_extra
        kinds, default, meaning = list(_kinds(field.annotation)), field.default, field.description
        keywords: dict[str, Any] = {"metavar": extra["metavar"], "required": field.is_required()}
        if bool in kinds:
            keywords = {"action": "store_true" if default is False else argparse.BooleanOptionalAction}
        elif not field.is_required() and default not in (None, [], {}, ()):
            meaning += f" (default: {','.join(default) if isinstance(default, list) else default})"
        if choices := [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]:
            keywords |= {"choices": choices, "type": str.lower}
        for mark in field.metadata:
            keywords |= mark.keywords if isinstance(mark, Flag) else {}
        parser.add_argument(options.flag(name), dest=name, help=meaning.replace("%", "%%"), **keywords)
