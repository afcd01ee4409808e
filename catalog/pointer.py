"""A schedule's `current.json`: which versions of its results are the ones to use, and which came before."""

import json
from typing import Self

from pydantic import ValidationError

from ..ops.errors import InputError, MissingFileError
from ..ops.schedule.recipe import Frozen, Recipe
from ..ops.storage import Location

FORMAT = 1
NAME = "current.json"


class Pointer(Frozen):
    """The contents of `current.json`."""

    format: int = FORMAT
    enhanced: str | None = None  # folders below the output
    index: str | None = None
    source: str
    run_id: str  # that wrote this
    pins: dict[str, str] = {}
    recipe: Recipe | None = None  # of the current versions
    wanted: Recipe | None = None  # that runs are working towards
    earlier: tuple[Recipe, ...] = ()  # that were current, the latest last
    withdrawn: tuple[str, ...] = ()  # versions that were rolled back

    @classmethod
    def read(cls, output: Location) -> Self | None:
        file = output / NAME
        try:
            data = file.read()
            if (found := json.loads(data)["format"]) > FORMAT:
                raise InputError(f"{file}: schedule format {found} is from a later release; upgrade Tapetum")
            return cls.model_validate_json(data)
        except MissingFileError:
            return None
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file}: not Tapetum's, or damaged; restore it, or choose another output") from error

    def write(self, output: Location, run_id: str) -> None:
        (output / NAME).write(self.model_copy(update={"run_id": run_id}).model_dump_json(indent=2).encode())

    def _at(self, recipe: Recipe, earlier: tuple[Recipe, ...]) -> Self:
        folders = {"enhanced": recipe.versions.get("enhance"), "index": recipe.versions.get("index")}
        return self.model_copy(update=folders | {"recipe": recipe, "wanted": recipe, "earlier": earlier})

    def moved_to(self, recipe: Recipe) -> Self:
        recipes = (*self.earlier, *filter(None, [self.recipe]))
        return self._at(recipe, tuple(one for one in recipes if one.versions != recipe.versions))

    def rolled_back(self, output: Location) -> Self:
        """To the last versions that were current. If newer ones are still being made, that only stops them."""
        if self.recipe and self.wanted and self.wanted.versions != self.recipe.versions:
            leaving, back = self.wanted, self._at(self.recipe, self.earlier)
        elif self.recipe and self.earlier:
            leaving, back = self.recipe, self._at(self.earlier[-1], self.earlier[:-1])
        else:
            raise InputError(f"{output}: it has no earlier version to go back to")
        withdrawn = {*self.withdrawn, *leaving.versions.values()} - {back.enhanced, back.index}
        return back.model_copy(update={"withdrawn": tuple(sorted(withdrawn))})

    def in_force(self, asked: Recipe) -> Recipe:
        """A stage that was rolled back stays so for as long as the schedule's file asks for the withdrawn version."""
        held = [stage for stage, version in asked.versions.items() if version in self.withdrawn]
        return asked.model_copy(
            update={stage: getattr(self.recipe, stage, None) or getattr(asked, stage) for stage in held}
        )
