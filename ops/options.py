"""The pipeline's options. Each field is a command's flag, its function's keyword argument, and a TOML file's key."""

import shlex
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from .strict import Strict, listed, lowered

DEFAULT_MODEL = "compact"
Denoise = Literal["auto", "on", "off"]
Bayer = Literal["auto", "off", "rggb", "bggr", "gbrg", "grbg"]
Scene = Literal["even", "street", "headlamp"]
OutputLayout = Literal["same", "folder", "tar", "tum", "euroc"]
Device = Literal["auto", "cpu", "cuda"]
ExecutorName = Literal["auto", "local", "ray"]
EngineName = Literal["orbslam2", "orbslam3", "command"]
SlamSensor = Literal["rgbd", "mono", "stereo"]


def option(default: Any, meaning: str, metavar: str | None = None, flag: str | None = None, **limits: Any) -> Any:
    """`meaning` is its line of --help. `flag` is needed only if that is not the field's own name."""
    return Field(default, description=meaning, json_schema_extra={"metavar": metavar, "flag": flag}, **limits)


def _as_text(value: Any) -> Any:
    """For a path, or a number that may have a unit."""
    return value if isinstance(value, bool | list | dict | None) else str(value)


def _squeezed(value: Any) -> Any:
    return value.lower().replace("-", "").replace("_", "") if isinstance(value, str) else value


def _flat(table: Any) -> Any:
    """TOML reads `ORBextractor.nFeatures = 1` as a table within a table."""
    if isinstance(table, list) and all(isinstance(pair, tuple) for pair in table):  # from --set
        return dict(table)
    if not isinstance(table, dict):
        return table
    nested = {name: _flat(value) for name, value in table.items() if isinstance(value, dict)}
    flat = {f"{name}.{key}": inner for name, value in nested.items() for key, inner in value.items()}
    return {name: value for name, value in table.items() if name not in nested} | flat


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return name.strip(), value.strip()


AnyCase = BeforeValidator(lowered)
Text = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[list[str], BeforeValidator(listed)]


class Flag:
    """In a field's annotation: keywords for argparse, where the type does not say how the flag is read."""

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords


class TopicOptions(Strict):
    """Which streams to use."""

    topics: Annotated[Names, Flag(action="append")] = option(
        [], "a stream to use; repeatable (default: every camera)", "T", "--topic"
    )


class DeviceOptions(Strict):
    """What models run on."""

    device: Annotated[Device, AnyCase] = option("auto", "auto takes a GPU if one works")


class ExecutorOptions(Strict):
    """Where jobs run."""

    executor: Annotated[ExecutorName, AnyCase] = option("auto", "auto is this process for a small job, else Ray")
    workers: int | None = option(None, "Ray actors, trials at once, or this process's cores (default: all)", "N", ge=1)
    stall_minutes: float = option(15, "without progress, after which a Ray worker is replaced", "M", gt=0)


class RunOptions(DeviceOptions, ExecutorOptions):
    """How frames are worked on. None of it changes a result."""

    shard_frames: int | None = option(None, "frames a shard (default: by the job's size)", "N", ge=1)
    max_rejected: Text = option("0", "rejected frames allowed before exit 3", "N|P%")

    @field_validator("max_rejected")
    @classmethod
    def _budget(cls, text: str) -> str:
        amount = text.strip().removesuffix("%").strip()
        if not (amount.replace(".", "", 1) if text.strip().endswith("%") else amount).isdecimal():
            raise ValueError(f"{text:.60} is not a budget; give a count, such as 5, or a share, such as 1%")
        return text.strip()

    def budget(self, total: int) -> float:
        """How many of `total` frames may be rejected."""
        return (
            float(self.max_rejected[:-1]) * total / 100 if self.max_rejected.endswith("%") else int(self.max_rejected)
        )


class FlowOptions(Strict):
    """Where a run is recorded."""

    store: Text | None = None  # every command has this flag
    prefect: bool = option(False, "run as a Prefect flow even without PREFECT_API_URL")


class OutputOptions(Strict):
    """What is written, and what may be replaced."""

    layout: Annotated[OutputLayout, AnyCase] = option("same", "what to write; same is the kind that was read")
    poses: str | None = option(None, "with --layout, the trajectory to write as ground truth", "NAME")
    overwrite: bool = option(False, "write beside, or over, files that are not this source's outputs")
    upgrade: bool = option(False, "redo the outputs that an earlier release's algorithm made")


class SensorOptions(Strict):
    """What the user says of the sensor. What is not said is read from the file, or found from the frames."""

    bit_depth: int | None = option(None, "the sensor's bits in 16-bit frames (default: found)", "N", ge=8, le=16)
    black_level: float | None = option(None, "the value of black in the frames (default: found)", "V", ge=0)
    bayer: Annotated[Bayer, AnyCase] = option("auto", "the mosaic in grey frames; auto looks for one")


class EnhancerOptions(SensorOptions):
    """All that an enhanced frame depends on: a schedule's [enhance]."""

    model: Text = option(DEFAULT_MODEL, "two-stage, resem, tone-map, clahe, or weights", "NAME|FILE", min_length=1)
    temporal: Annotated[Denoise, AnyCase] = option(
        "auto", "average frames with their neighbours; auto if they are noisy"
    )
    brightness: float | None = option(None, "the mean to lift dark frames to (default: by scene)", "B", ge=0.1, le=0.8)


class IndexOptions(Strict):
    """A schedule's [index]. What is left out is the index's own, or for a new one the default."""

    descriptor: Text | None = option(
        None, "dspformer (default), dinov2-vlad, dinov2-class, or weights", "NAME|FILE", min_length=1
    )
    model: Text | None = option(
        None, "the enhancer: resem (default), compact, tone-map, none, or weights", "NAME|FILE", min_length=1
    )
    local_features: bool | None = option(None, "keep 16 KB a frame for re-ranking (default: yes)")
    thin: bool | None = option(None, "leave out near-identical frames; it is kept (default: no)")
    memory: int | str | None = option(None, "a reader's budget for search; it is kept (default: 4GB)", "SIZE")
    poses: str | None = option(None, "the trajectory to take poses from, if there are several", "NAME")
    backbone: Text | None = option(None, "DINOv2-S's folder (default: TAPETUM_BACKBONE, else the hub)", "DIR")


class EngineOptions(Strict):
    """A SLAM engine and its settings."""

    engine: Annotated[EngineName | None, BeforeValidator(_squeezed), Flag(choices=None)] = option(
        None, "orbslam2, orbslam3 or command (default: orbslam2 if set up, else orbslam3)", "E"
    )
    command: Annotated[list[str], Flag(type=shlex.split)] = option(
        [], "a program to run, with {sequence} and {output}", "LINE"
    )
    keyframes: bool = option(False, "the command saves only keyframes, so coverage goes by time")
    parameters: Annotated[dict[str, int | float], BeforeValidator(_flat), Flag(type=_pair, action="append")] = option(
        {}, "such as iniThFAST=7", "K=V", "--set"
    )
    vocabulary: Text | None = option(None, "ORBvoc.txt (default: TAPETUM_ORBVOC, else a generated one)", "FILE")
    timeout: float | None = option(None, "seconds a trial (default: by the sequence's length)", "S", gt=0)


class ViewOptions(Strict):
    """Which of a sequence's streams SLAM uses."""

    sensor: Annotated[SlamSensor | None, BeforeValidator(_squeezed), Flag(choices=None)] = option(
        None, "rgbd, stereo or mono (default: the first that the sequence allows)", "S"
    )
    topic: str | None = option(None, "the camera, if there are several", "T")
    poses: str | None = option(None, "the ground truth, if there are several trajectories", "NAME")
    calibration: Annotated[tuple[float, ...], Flag(nargs="+")] = option((), "fx fy cx cy [k1 k2 p1 p2 k3]", "V")

    @field_validator("calibration")
    @classmethod
    def _pinhole(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in (0, 4, 8, 9) or min(values[:2], default=1) <= 0:
            raise ValueError("give fx fy cx cy, then k1 k2 p1 p2 k3 if there are any")
        return values


class TrialOptions(EngineOptions):
    """What is run on each sequence: the keys above a suite's first table."""

    variants: Names = option(["raw", "enhanced"], "raw, enhanced, or a model's name or file", "A,B", min_length=1)
    repeats: int = option(5, "trials of each", "N", ge=1, le=1000)


class TransformOptions(FlowOptions, RunOptions, OutputOptions, TopicOptions):
    """Those of every command that writes frames."""


class EnhanceOptions(TransformOptions, EnhancerOptions):
    """Those of `enhance`."""


class DarkenOptions(TransformOptions):
    """Those of `darken`."""

    exposure: Text = option(..., "the fraction of the light to keep", "1/N")
    scene: Annotated[Scene, AnyCase] = option("even", "the kind of light, and of camera")
    seed: int = option(0, "of the noise and the lamps", "N")


class IndexBuildOptions(FlowOptions, RunOptions, TopicOptions, IndexOptions):
    """Those of `index build`."""


class SlamGateOptions(FlowOptions, ExecutorOptions):
    """Those of `slam gate`."""

    report: Text | None = option(None, "where plots and reports go (default: in the store)", "DIR")


class SlamRunOptions(SlamGateOptions, ViewOptions, TrialOptions):
    """Those of `slam run`."""


class ReprocessOptions(Strict):
    """Those of `reprocess`: how one run departs from its schedule's file."""

    dry_run: bool = option(False, "say what would be done and why, with its time and bytes")
    sample: int | None = option(None, "a trial on N logs; its results do not become current", "N", ge=1)
    only: Annotated[list[str], BeforeValidator(_one_or_more), Flag(action="append")] = option(
        [], "a trial on the logs so named; repeatable", "PATTERN"
    )
    model: Text | None = option(None, "a trial of another enhancer", "NAME|FILE")
    descriptor: Text | None = option(None, "a trial of another descriptor", "NAME|FILE")
    retry: bool = option(False, "try again the logs that were set aside or skipped")
    upgrade: bool = option(False, "take this release's weights and algorithm, and end any rollback")
    rollback: bool = option(False, "make the previous results current again")
    executor: Annotated[Literal["local", "ray"] | None, AnyCase] = option(None, "default: the file's, else ray")
    prefect: bool = option(True, "start an embedded Prefect server, if PREFECT_API_URL names none")
    store: Text | None = None

    @property
    def trial(self) -> bool:
        """A trial changes neither the pointer nor the pins."""
        return bool(self.sample or self.only or self.model or self.descriptor)
