"""What to run: sequences, variants, an engine, and the gate's limits. From a TOML file or from arguments."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from ..errors import InputError
from ..settings_file import Strict, anchored, listed, read_toml
from ..storage import Location, locate
from .rig import Sensor

EngineName = Literal["orbslam2", "orbslam3", "command"]


def _lower(value: Any) -> Any:
    return value.lower().replace("-", "").replace("_", "") if isinstance(value, str) else value


def _flat(table: Any) -> Any:
    """TOML reads `ORBextractor.nFeatures = 1` as a table within a table."""
    if not isinstance(table, dict):
        return table
    nested = {name: _flat(value) for name, value in table.items() if isinstance(value, dict)}
    flat = {f"{name}.{key}": inner for name, value in nested.items() for key, inner in value.items()}
    return {name: value for name, value in table.items() if name not in nested} | flat


class Viewing(Strict):
    """Which of a sequence's streams SLAM uses."""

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


class SequenceSpec(Viewing):
    path: str
    name: str | None = None

    @property
    def location(self) -> Location:
        return locate(self.path)

    @property
    def label(self) -> str:
        return self.name or self.location.name


class Limits(Strict):
    tolerance: float = Field(default=0.15, ge=0.01)  # the share by which the error may grow
    coverage_tolerance: float = Field(default=0.05, ge=0, lt=1)
    max_repeats: int = Field(default=20, ge=2, le=1000)


class EngineSpec(Strict):
    engine: Annotated[EngineName | None, BeforeValidator(_lower)] = None
    command: list[str] = []
    keyframes: bool = False  # whether the command saves only keyframes
    parameters: Annotated[dict[str, int | float], BeforeValidator(_flat)] = {}
    vocabulary: str | None = None
    timeout: float | None = Field(default=None, gt=0)  # seconds a trial

    def anchors(self, file: Location) -> dict[str, Any]:
        """Its paths, taken as relative to the file that it is from."""
        return {
            "vocabulary": self.vocabulary and anchored(self.vocabulary, file),
            "command": [word.replace("{here}", str(file.parent)) for word in self.command],
        }


class Suite(Limits, EngineSpec):
    sequence: list[SequenceSpec] = Field(min_length=1)
    variants: Annotated[list[str], BeforeValidator(listed), Field(min_length=1)] = ["raw", "enhanced"]
    repeats: int = Field(default=5, ge=1, le=1000)
    baseline: str = "default"

    @classmethod
    def checked(cls, values: dict[str, Any], origin: object) -> Self:
        suite = cls.parsed(values, origin, "docs/slam.md")
        for what, labels in (("sequences", [spec.label for spec in suite.sequence]), ("variants", suite.variants)):
            if twice := [label for label, count in Counter(labels).items() if count > 1]:
                raise InputError(f"{origin}: two {what} are called {twice[0]}; give each a name of its own")
        return suite

    @classmethod
    def read(cls, file: Location, overrides: dict[str, Any]) -> Self:
        """Paths in the file are relative to it."""
        suite = cls.checked(read_toml(file, "suite"), file)
        values = suite.model_dump() | suite.anchors(file)
        values["sequence"] = [spec | {"path": anchored(spec["path"], file)} for spec in values["sequence"]]
        values["variants"] = [anchored(v, file) if v.endswith(".safetensors") else v for v in suite.variants]
        parameters = suite.parameters | overrides.get("parameters", {})
        return cls.checked(values | overrides | {"parameters": parameters}, file)
