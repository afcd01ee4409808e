"""`tapetum demo`: a dark log is enhanced, indexed, queried, run through SLAM and gated, as Prefect flows on Ray."""

from dataclasses import dataclass

from ..catalog.queries import sql
from ..ops.describe.backbone import find_backbone
from ..ops.errors import InputError
from ..ops.index.hits import Hit
from ..ops.options import EngineOptions
from ..ops.room import Room, camera_pose
from ..ops.slam.engines import engine_for
from ..ops.slam.engines.engine import SetupError
from ..ops.storage import Location, PathLike, locate
from ..tasks.ray_session import ray_session
from ..tasks.steps import Progress, Steps, no_progress
from .orchestration import orchestrate
from .querying import PlaceIndex
from .reporting import report
from .reprocessing import ReprocessResult, reprocess
from .slam_gating import GateResult, slam_gate, slam_promote

_FRAMES, _EXPOSURE = 36, 1 / 400
_QUERY_SECONDS = 2.0  # into the log
_MARKER = ".tapetum-demo"
_SCHEDULE = """\
source = "logs"
output = "results"
store = "store"
schedule = "0 3 * * *"

[run]
shard_frames = 18

[enhance]
"""
_INDEX, _SLAM = "\n[index]\n", "\n[slam]\nrepeats = 20\n"
# The log is so short that its error is noisy: a tighter gate would need many more trials.
_SUITE = 'variants = ["enhanced"]\ntolerance = 1.0\nmax_repeats = 10\n\n[[sequence]]\npath = "logs/dark-room"\n'


@dataclass(frozen=True)
class DemoResult:
    """What the demo made."""

    run: ReprocessResult
    match: Hit | None  # for a lit view of the room
    gate: GateResult | None
    skipped: list[str]  # the steps that this machine cannot do, and why
    store: str
    report: str


def _render(room: Room, folder: Location) -> None:
    if (folder / "calibration.txt").stat() is None:  # the last file written
        for name, data in room.sequence(_FRAMES, _EXPOSURE):
            (folder / name).write(data)


def _obstacles() -> dict[str, str]:
    """The backbone has to be downloaded, and the SLAM engines are optional."""
    found = {}
    for step, attempt in (("indexing", find_backbone), ("SLAM", lambda: engine_for(EngineOptions()).build("rgbd"))):
        try:
            attempt()
        except (InputError, SetupError) as error:
            found[step] = f"{step} was skipped: {error}"
    return found


def _write_once(file: Location, text: str) -> Location:
    """The user may have gone on to edit it."""
    file.create(text.encode())
    return file


def demo(
    folder: PathLike = "tapetum-demo", *, store: PathLike | None = None, progress: Progress = no_progress
) -> DemoResult:
    """Everything is written in `folder`, and so is the store unless one is named."""
    home = locate(folder)
    if (home / _MARKER).stat() is None and next(home.walk(), None):
        raise InputError(f"{home}: the folder holds files that the demo did not write; name a new one")
    (home / _MARKER).write(b"")
    records, room = locate(store or home / "store"), Room()

    def query(index: str) -> Hit:
        with PlaceIndex(index) as places:
            return places.search(room.render(camera_pose(_QUERY_SECONDS))[0])[0]

    def flow(steps: Steps) -> DemoResult:
        steps.run("render", lambda: _render(room, home / "logs/dark-room"))
        obstacles, gate = steps.run("check", _obstacles), None
        tables = "".join(table for step, table in (("indexing", _INDEX), ("SLAM", _SLAM)) if step not in obstacles)
        with ray_session():
            run = reprocess(_write_once(home / "fleet.toml", _SCHEDULE + tables), store=records, progress=progress)
            match = steps.run("query", lambda: query(run.current["index"])) if "index" in run.current else None
            worked = sql("SELECT max(run_id) AS last FROM logs", store=records)[0]["last"]  # this run, the first time
            if "SLAM" not in obstacles:
                try:
                    slam_promote(worked, variants=["enhanced"], store=records)
                    suite = _write_once(home / "suite.toml", _SUITE)
                    gate = slam_gate(suite, store=records, executor="ray", report=home / "gate", progress=progress)
                except InputError as error:  # the trials were too unlike each other to be a baseline
                    obstacles["gate"] = f"the gate was skipped: {error}"
        page = report(worked, home / "report.html", store=records)
        return DemoResult(run, match, gate, list(obstacles.values()), str(records), page.report)

    return orchestrate("demo", {"folder": str(home)}, flow, prefect=True)
