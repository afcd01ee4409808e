"""What to run: sequences, variants, an engine, and the gate's limits. From a TOML file or from arguments."""

import difflib
import tomllib
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from ..errors import InputError
from ..sources.text import Table
from ..storage import LocalPath, Location, locate
from .rig import Sensor

EngineName = Literal["orbslam2", "orbslam3", "command"]


def _lower(value: Any) -> Any:
    return value.lower().replace("-", "").replace("_", "") if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _flat(table: Any) -> Any:
    """TOML reads `ORBextractor.nFeatures = 1` as a table within a table."""
    if not isinstance(table, dict):
        return table
    nested = {name: _flat(value) for name, value in table.items() if isinstance(value, dict)}
    flat = {f"{name}.{key}": inner for name, value in nested.items() for key, inner in value.items()}
    return {name: value for name, value in table.items() if name not in nested} | flat


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SequenceSpec(_Strict):
    path: str
    name: str | None = None
    sensor: Annotated[Sensor | None, BeforeValidator(_lower)] = None
    topic: str | None = None
    poses: str | None = None
    calibration: tuple[float, ...] = ()

    @field_validator("calibration")
    @classmethod
    def _pinhole(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in (0, 4, 8, 9) or min(values[:2], default=1) <= 0:
            raise ValueError("give fx fy cx cy, then k1 k2 p1 p2 k3 if there are any")
        return values

    @property
    def location(self) -> Location:
        return locate(self.path)

    @property
    def label(self) -> str:
        return self.name or self.location.name


class Limits(_Strict):
    tolerance: float = Field(0.15, ge=0.01)  # the share by which the error may grow
    coverage_tolerance: float = Field(0.05, ge=0, lt=1)
    max_repeats: int = Field(20, ge=2, le=1000)


class Suite(Limits):
    sequence: list[SequenceSpec] = Field(min_length=1)
    variants: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] = ["raw", "enhanced"]
    repeats: int = Field(5, ge=1, le=1000)
    engine: Annotated[EngineName | None, BeforeValidator(_lower)] = None
    command: list[str] = []
    keyframes: bool = False  # whether the command saves only keyframes
    parameters: Annotated[dict[str, int | float], BeforeValidator(_flat)] = {}
    vocabulary: str | None = None
    timeout: float | None = Field(None, gt=0)  # seconds a trial
    baseline: str = "default"

    @classmethod
    def checked(cls, values: dict[str, Any], origin: object) -> Self:
        try:
            suite = cls.model_validate(values)
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
            if fault["type"] != "extra_forbidden":
                raise InputError(f"{origin}: {key}: {fault['msg'].lower()}; see docs/slam.md") from error
            known = (SequenceSpec if len(fault["loc"]) > 1 else cls).model_fields
            [close] = difflib.get_close_matches(key.rpartition(".")[2].lower(), known, 1, 0)
            raise InputError(f"{origin}: unknown key {key}; the nearest is {close}") from error
        for what, labels in (("sequences", [spec.label for spec in suite.sequence]), ("variants", suite.variants)):
            if twice := [label for label, count in Counter(labels).items() if count > 1]:
                raise InputError(f"{origin}: two {what} are called {twice[0]}; give each a name of its own")
        return suite

    @classmethod
    def read(cls, file: Location, overrides: dict[str, Any]) -> Self:
        """Paths in the file are relative to it."""
        if file.stat() is None:
            raise InputError(f"{file}: no such suite; check the path")
        try:
            suite = cls.checked(tomllib.loads(Table.read(file).text), file)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{file}: not TOML ({error}); correct it") from error

        def anchored(path: str) -> str:
            if "://" in path or path.startswith(("/", "~")):
                return path
            return str(file.parent.path / path if isinstance(file.parent, LocalPath) else file.parent / path)

        values = suite.model_dump()
        values["sequence"] = [spec | {"path": anchored(spec["path"])} for spec in values["sequence"]]
        values["vocabulary"] = suite.vocabulary and anchored(suite.vocabulary)
        values["command"] = [word.replace("{here}", str(file.parent)) for word in suite.command]
        values["variants"] = [anchored(v) if v.endswith(".safetensors") else v for v in suite.variants]
        parameters = suite.parameters | overrides.get("parameters", {})
        return cls.checked(values | overrides | {"parameters": parameters}, file)
