"""A schedule as one run sees it: its places, its pointer, and the recipe in force."""

import json
from dataclasses import dataclass
from functools import cached_property

from ...catalog.logbook import MADE, Logbook, Outcome
from ...catalog.pointer import Pointer
from ...catalog.store import Store
from ...catalog.tables import Catalog, quote
from ...ops.enhance.models import Model
from ...ops.errors import InputError
from ...ops.schedule.config import Config
from ...ops.schedule.recipe import PinnedWeights, Recipe, slam_versions
from ...ops.storage import Location, locate


def read_pointer(config: Config, store: Store) -> Pointer:
    """An empty one if the output is new."""
    source, output = str(locate(config.source)), locate(config.output)
    if (pointer := Pointer.read(output)) is None:
        return Pointer(source=source, run_id="")
    if pointer.source != source:
        raise InputError(
            f"{output}: it holds the results of {pointer.source}; give this source an output of its own, "
            "or if it was moved, use `tapetum catalog adopt`"
        )
    query = f"SELECT 1 FROM runs_log WHERE run_id = {quote(pointer.run_id)} LIMIT 1"
    if not (store.exists() and Catalog(store).sql(query, ["runs"])):
        raise InputError(f"{output}: it was made with another store than {store.location}; name that one")
    return pointer


@dataclass
class Schedule:
    """A schedule as one run sees it."""

    config: Config
    store: Store
    pointer: Pointer
    written_pointer: Pointer | None  # as it is in the output
    pinned_weights: PinnedWeights
    recipe: Recipe
    logbook: Logbook
    notes: list[str]
    upgrade: bool

    @classmethod
    def open(cls, config: Config, store: Store, *, upgrade: bool) -> "Schedule":
        """With `upgrade`, pins and rollbacks are forgotten. Nothing is written."""
        written = read_pointer(config, store)
        pointer = written.model_copy(update={"pins": {}, "withdrawn": ()}) if upgrade else written
        pinned_weights = PinnedWeights(dict(pointer.pins), store.kept_weights)
        recipe = pointer.in_force(asked := pinned_weights.recipe(config))
        notes = [
            f"{version} was rolled back, so {recipe.versions[stage]} stays in use; --upgrade ends that"
            for stage, version in asked.versions.items()
            if version != recipe.versions[stage]
        ]
        logbook = Logbook(Catalog(store), locate(config.output))
        return cls(
            config, store, pointer, written if written.run_id else None, pinned_weights, recipe, logbook, notes, upgrade
        )

    @cached_property
    def source(self) -> Location:
        return locate(self.config.source)

    @cached_property
    def output(self) -> Location:
        return locate(self.config.output)

    @cached_property
    def versions(self) -> dict[str, str]:
        """By stage, in the order that they are done."""
        return self.recipe.versions | slam_versions(self.config, self.recipe)

    def check_owner(self) -> None:
        """Two schedules with one output would take the pointer from each other at every run."""
        current = self.pointer.recipe.versions if self.pointer.recipe else None
        if not current or current == self.recipe.versions:
            return
        query = (
            f"SELECT DISTINCT settings FROM runs WHERE command = 'reprocess' AND output = {quote(str(self.output))} "
            + "".join(f"AND strpos(settings, {quote(version)}) > 0 " for version in current.values())
            + "AND status IN ('done', 'partial')"
        )
        owners = {json.loads(row["settings"]).get("name") for row in Catalog(self.store).sql(query, ["runs"])}
        if owners - {None} and self.config.name not in owners:
            raise InputError(
                f"{self.output}: it belongs to the schedule {(owner := min(filter(None, owners)))!r}; give this one "
                f'an output of its own, or if it is the same one, set name = "{owner}"'
            )

    @cached_property
    def unindexed(self) -> list[Location]:
        """What `index remove` has taken out of this version of the index."""
        query = (
            "SELECT settings FROM runs WHERE command = 'index remove' AND status = 'done' "
            f"AND output = {quote(str(self.folder('index')))}"
        )
        rows = Catalog(self.store).sql(query, ["runs"])
        return [locate(place) for row in rows for place in json.loads(row["settings"])["removed"]]

    def is_outdated(self, outcome: Outcome) -> bool:
        """Whether an earlier release's enhancing algorithm is behind it."""
        enhanced = outcome.stage in ("enhance", "slam enhanced") and outcome.status in MADE
        return enhanced and (outcome.algorithm or 1) < Model.algorithm

    def folder(self, stage: str) -> Location:
        return self.output / self.versions[stage]

    @cached_property
    def enhancer(self) -> Model | None:
        return self.recipe.enhance and self.pinned_weights.enhancer(self.recipe.enhance.model, self.recipe.enhance)
