"""Giving a function the fields of a model of options as its keyword arguments."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from ..ops.storage import PathLike
from ..tasks.steps import Progress, no_progress

Fields = ParamSpec("Fields")
Options = TypeVar("Options")
Result = TypeVar("Result", covariant=True)


class Command(Protocol[Fields, Result]):
    """A command as a type checker sees it: its paths, then its options. With `progress`, they go unchecked."""

    @overload
    def __call__(self, path: PathLike, /, *_: Fields.args, **options: Fields.kwargs) -> Result: ...
    @overload
    def __call__(self, path: PathLike, other: PathLike, /, *_: Fields.args, **options: Fields.kwargs) -> Result: ...
    @overload
    def __call__(self, *paths: PathLike, progress: Progress = no_progress, **options: Any) -> Result: ...


def takes(model: Callable[Fields, Options]) -> Callable[[Callable[..., Result]], Command[Fields, Result]]:
    """The function has its paths, then `options` and `progress`. Its callers give the options one by one."""
    kind: Any = model

    def decorate(function: Callable[..., Result]) -> Any:
        signature = inspect.signature(function)
        paths = [one for one in signature.parameters.values() if one.kind != one.KEYWORD_ONLY]

        @wraps(function)
        def command(*arguments: Any, progress: Progress = no_progress, **keywords: Any) -> Result:
            named = {one.name: keywords.pop(one.name) for one in paths if one.name in keywords}
            return function(*arguments, **named, options=kind.of(**keywords), progress=progress)

        fields = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.annotation)
            for name, field in kind.model_fields.items()
        ]
        shown = signature.parameters["progress"].replace(default=no_progress)
        command.__signature__ = signature.replace(parameters=[*paths, *fields, shown])  # pyright: ignore
        return command

    return decorate
