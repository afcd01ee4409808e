"""What the batches of one run share: its workers, their models, and the places that they write to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ...catalog.manifests import Manifests
from ...ops.describe.backbone import find_backbone
from ...ops.describe.described import BYTES
from ...ops.describe.fit import WIDEST
from ...ops.enhance.models import Model
from ...ops.index.creation import create_index, description, parse_memory
from ...ops.index.versions import Version, find_latest, latest
from ...ops.storage import Entry
from ...ops.threads import Threads
from ..commit import Target
from ..destination import Destination
from ..dispatch import Execution
from ..job import Progress
from ..plan import Planner
from ..pool import Crew
from ..run import Run
from ..worker import Workload
from .agenda import Chore
from .setting import Schedule

if TYPE_CHECKING:
    from ...ops.index.revision import Reviser

_SHARD_BYTES, _FRAME_BYTES = 1 << 20, 200_000  # to size the pool before any log is opened


def index_bytes(schedule: Schedule, frames: int) -> int:
    """What so many frames take in a grown index: descriptors of 16 bits, codes of one, and local features."""
    local = schedule.recipe.index is not None and schedule.recipe.index.local_features
    return frames * (2 * WIDEST + WIDEST // 8 + BYTES * local)


@dataclass
class Workshop:
    schedule: Schedule
    run: Run
    enhanced: dict[str, Entry]  # the enhanced version's files when the run began
    execution: Execution
    threads: Threads
    progress: Progress

    @contextmanager
    def opened(self, chores: Sequence[Chore]) -> Iterator[None]:
        schedule, stages = self.schedule, {stage for chore in chores for stage in chore.why}
        self._treatment = schedule.enhancer if "enhance" in stages else None
        self._version = self._open_index() if "index" in stages else None
        size, folders = sum(chore.log.size for chore in chores), [schedule.output, schedule.store.location]
        count, frames = max(len(chores), size // _SHARD_BYTES), max(16 * len(chores), size // _FRAME_BYTES)
        with self.execution.crew(self._workload(), count=count, frames=frames, folders=folders) as crew:
            self.crew: Crew = crew
            yield

    def _open_index(self) -> Version:
        schedule, index, stage = self.schedule, self.schedule.folder("index"), self.schedule.recipe.index
        assert stage is not None and schedule.config.index is not None
        self._backbone = find_backbone(schedule.config.index.backbone)
        if find_latest(index) is None:
            models = schedule.shelf.descriptor(stage.descriptor), stage.model and schedule.shelf.enhancer(stage.model)
            create_index(index, self.run.id, *models, local_features=stage.local_features)
        return latest(index)

    def _workload(self) -> Workload:
        version = self._version
        return Workload(
            self._treatment, version and description(self.schedule.folder("index"), version, self._backbone)
        )

    def equip(self, version: Version) -> None:
        """Have the workers describe frames as this version of the index keeps them."""
        previous, self._version = self._version, version
        if version.form != "tokens" and (previous is None or previous.fit != version.fit):
            self.crew.pool.rehire(self.execution.hire(self._workload()))

    @cached_property
    def reviser(self) -> "Reviser":
        from ...ops.index.revision import Reviser

        schedule, table = self.schedule, self.schedule.config.index
        assert table is not None
        settings = {"thin": table.thin, "memory": parse_memory(table.memory)}
        # The driver need not have a GPU just because its workers must.
        device = "cpu" if schedule.settings.device == "cpu" else "auto"
        return Reviser(
            schedule.folder("index"),
            self.run.id,
            self.threads,
            device,
            lambda stage: self.progress(stage, 0, 0),
            settings,
        )

    @cached_property
    def target(self) -> Target:
        folder = self.schedule.folder("enhance")
        manifests = Manifests(self.schedule.store.manifests(folder))
        return Target(self.run.id, self.schedule.source, folder, manifests, Model.algorithm)

    @cached_property
    def planner(self) -> Planner:
        assert self._treatment is not None
        destination = Destination(self.target.destination, None)
        ledger = destination.ledger(self.target.manifests, self.threads, overwrite=True, files=self.enhanced.values())
        self.strangers = set(ledger.strangers())
        return Planner(self._treatment, self.schedule.settings, destination, ledger)
