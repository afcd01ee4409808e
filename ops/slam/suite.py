"""What to run: sequences, variants, an engine, and the gate's limits. From a TOML file or from arguments."""

from collections import Counter
from typing import Any, Self

from pydantic import Field

from ..errors import InputError
from ..options import EngineOptions, TrialOptions, ViewOptions
from ..settings_file import anchored, read_toml
from ..storage import Location, locate
from ..strict import Strict


class SequenceSpec(ViewOptions):
    """A suite's [[sequence]]."""

    path: str
    name: str | None = None

    @property
    def location(self) -> Location:
        return locate(self.path)

    @property
    def label(self) -> str:
        return self.name or self.location.name


class Limits(Strict):
    """What the gate allows."""

    tolerance: float = Field(default=0.15, ge=0.01)  # the share by which the error may grow
    coverage_tolerance: float = Field(default=0.05, ge=0, lt=1)
    max_repeats: int = Field(default=20, ge=2, le=1000)


def anchors(engine: EngineOptions, file: Location) -> dict[str, Any]:
    """An engine's paths, taken as relative to the file that they are from."""
    return {
        "vocabulary": engine.vocabulary and anchored(engine.vocabulary, file),
        "command": [word.replace("{here}", str(file.parent)) for word in engine.command],
    }


class Suite(Limits, TrialOptions):
    """Sequences, and what to run on each."""

    sequence: list[SequenceSpec] = Field(min_length=1)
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
        values = suite.model_dump() | anchors(suite, file)
        values["sequence"] = [spec | {"path": anchored(spec["path"], file)} for spec in values["sequence"]]
        values["variants"] = [anchored(v, file) if v.endswith(".safetensors") else v for v in suite.variants]
        parameters = suite.parameters | overrides.get("parameters", {})
        return cls.checked(values | overrides | {"parameters": parameters}, file)
