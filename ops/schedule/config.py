"""A schedule's TOML file."""

import posixpath
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..options import (
    AnyCase,
    EngineOptions,
    EnhancerOptions,
    ExecutorName,
    IndexOptions,
    RunOptions,
    TopicOptions,
    ViewOptions,
)
from ..settings_file import anchored, read_toml
from ..slam.suite import anchors
from ..storage import Location
from ..strict import listed, nearest

MANUAL = "docs/schedules.md"
VariantName = Annotated[Literal["raw", "enhanced"], AnyCase]


class SlamTable(EngineOptions, ViewOptions):
    """A schedule's [slam]."""

    variants: Annotated[list[VariantName], BeforeValidator(listed)] = []
    repeats: int = Field(default=3, ge=1, le=1000)


class RunTable(RunOptions):
    """A schedule's [run]."""

    executor: Annotated[ExecutorName, AnyCase] = "ray"
    settle_minutes: float = Field(default=30, ge=0)


class Config(TopicOptions):
    """A schedule's file."""

    source: str = Field(min_length=1)
    output: str = Field(min_length=1)
    store: str | None = None
    name: str = Field(default="reprocess", pattern=r"^[^/%&><]+$")  # Prefect's rule for a deployment's name
    schedule: str | None = None
    timezone: str = "UTC"
    enhance: EnhancerOptions | None = None
    index: IndexOptions | None = None
    slam: SlamTable | None = None
    run: RunTable = RunTable()

    @field_validator("schedule")
    @classmethod
    def _cron(cls, line: str | None) -> str | None:
        try:
            if line is not None:
                next(_ticks(line, datetime.now()))
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f'{line!r:.60} is not a cron line that fires ({error}); "0 3 * * *" is 03:00 daily'
            ) from None
        return line and " ".join(line.split())

    @field_validator("timezone")
    @classmethod
    def _zone(cls, name: str) -> str:
        if name.upper() == "UTC":
            return "UTC"
        zones = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() not in zones:
            raise ValueError(f"{name!r:.60} is unknown; the nearest is {zones[nearest(name, zones)]}")
        return zones[name.lower()]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not (self.enhance or self.index or self.slam):
            raise ValueError("there is nothing to do; add [enhance], [index] or [slam]")
        if "enhanced" in self.variants and not self.enhance:
            raise ValueError("slam.variants: `enhanced` needs an [enhance] table")
        return self

    @property
    def variants(self) -> list[str]:
        usual = ["raw", "enhanced"] if self.enhance else ["raw"]
        return list(dict.fromkeys(self.slam.variants or usual)) if self.slam else []

    def last_firing(self) -> datetime | None:
        now = datetime.now(ZoneInfo(self.timezone))
        return next(_ticks(self.schedule, now, reverse=True), None) if self.schedule else None

    def described(self) -> dict[str, Any]:
        """For the catalog. A command line may hold a token, so it is left out."""
        return self.model_dump(exclude={"slam": {"command"}})

    @classmethod
    def read(cls, file: Location) -> Self:
        """Paths in the file are relative to it, and its name is the schedule's unless it gives one."""
        stem = posixpath.splitext(file.name)[0].translate(str.maketrans("%&><", "____"))
        config = cls.parsed({"name": stem} | read_toml(file, "schedule"), file, MANUAL)
        values = config.model_dump()
        for table, keys in ((values, ("source", "output", "store")), (values["index"] or {}, ("backbone",))):
            table.update({key: anchored(table[key], file) for key in keys if table.get(key)})
        for table in filter(None, (values["enhance"], values["index"])):
            table.update(
                {key: anchored(table[key], file) for key in ("model", "descriptor") if is_file(table.get(key))}
            )
        if config.slam:
            values["slam"] |= anchors(config.slam, file)
        return cls.parsed(values, file, MANUAL)


def is_file(model: str | None) -> bool:
    return model is not None and ("." in model or "/" in model)


def _ticks(line: str, start: datetime, *, reverse: bool = False) -> CronSim:
    fields = line.split()
    # Prefect takes a sixth field as seconds; cronsim wants them first.
    return CronSim(" ".join(fields[5:] + fields[:5]), start, reverse=reverse)
