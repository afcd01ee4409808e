"""All that a schedule's results depend on. Each stage has a version of its own, so a change redoes only that stage.

Tapetum's own version is no part of it, and shipped weights are pinned: an upgrade reprocesses nothing.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

from ..describe.models import DEFAULT_DESCRIPTOR, DEFAULT_ENHANCER, Descriptor, find_descriptor, find_enhancer
from ..enhance.models import Model, find_model, with_weights
from ..keys import digest
from ..options import EnhancerOptions
from .config import Config, is_file


class Frozen(BaseModel):
    """An immutable part of a recipe or pointer."""

    model_config = ConfigDict(frozen=True)


class Pinned(Frozen):
    """A model's name, and the hash of the weights that it stands for."""

    name: str
    sha256: str | None = None

    def __str__(self) -> str:
        """The same weights are the same model under any name."""
        return self.sha256 or self.name


class Enhancing(EnhancerOptions):
    """The [enhance] table, with its model pinned."""

    model: Pinned  # pyright: ignore[reportIncompatibleVariableOverride, reportGeneralTypeIssues]
    topics: tuple[str, ...]

    @property
    def version(self) -> str:
        chosen = sorted(self.model_dump(exclude_defaults=True, exclude={"model", "temporal", "topics"}).items())
        return f"enhanced/{digest(str(self.model), self.temporal, self.topics, *chosen)[:12]}"


class Indexing(Frozen):
    """The settings that an index's version depends on."""

    descriptor: Pinned
    model: Pinned | None
    local_features: bool
    topics: tuple[str, ...]
    poses: str | None

    @property
    def version(self) -> str:
        identity = digest(str(self.descriptor), str(self.model), self.local_features, self.topics, self.poses)
        return f"index/{identity[:12]}"


class Recipe(Frozen):
    """The settings of a schedule's enhancing and indexing."""

    enhance: Enhancing | None = None
    index: Indexing | None = None

    @property
    def versions(self) -> dict[str, str]:
        """By stage. Each is also the name of its folder in the output."""
        return {name: stage.version for name, stage in self if stage}


def slam_versions(config: Config, recipe: Recipe) -> dict[str, str]:
    """By stage. A new build of the engine is not a change: judging one is a gate's job."""
    settings = config.slam and config.slam.model_dump(exclude={"variants", "timeout"}, exclude_defaults=True)
    settings = json.dumps(settings, sort_keys=True)
    inputs = {"raw": None, "enhanced": recipe.versions.get("enhance")}
    return {
        f"slam {variant}": f"slam/{digest(settings, sorted(config.topics), inputs[variant])[:12]}"
        for variant in config.variants
    }


@dataclass
class PinnedWeights:
    """The models of a recipe. `pins` are the hashes that shipped models' names stand for in this schedule."""

    pins: dict[str, str]
    stored: Callable[[str], bytes]  # weights by their hash
    fresh: dict[str, bytes] = field(default_factory=dict)  # those that were read from elsewhere

    def _pin(self, wish: str, find: Callable[[str], Model | Descriptor | None]) -> Pinned | None:
        if not is_file(wish) and wish.lower() in self.pins:
            return Pinned(name=wish.lower(), sha256=self.pins[wish.lower()])
        if (found := find(wish)) is None:
            return None
        if found.weights and found.sha256:
            self.fresh[found.sha256] = found.weights
            self.pins |= {} if is_file(found.name) else {wish.lower(): found.sha256}
        return Pinned(name=found.name if is_file(found.name) else wish.lower(), sha256=found.sha256)

    def recipe(self, config: Config) -> Recipe:
        topics = tuple(sorted({topic.strip("/") for topic in config.topics}))
        stages: dict[str, Mapping[str, object]] = {}
        if table := config.enhance:
            stages["enhance"] = table.model_dump() | {"model": self._pin(table.model, find_model)}
        if table := config.index:
            stages["index"] = {
                "descriptor": self._pin(table.descriptor or DEFAULT_DESCRIPTOR, find_descriptor),
                "model": self._pin(table.model or DEFAULT_ENHANCER, find_enhancer),
                "local_features": table.local_features is not False,
                "poses": table.poses,
            }
        return Recipe.model_validate({name: {**stage, "topics": topics} for name, stage in stages.items()})

    def _weights(self, pinned: Pinned) -> bytes | None:
        return None if pinned.sha256 is None else self.fresh.get(pinned.sha256) or self.stored(pinned.sha256)

    def enhancer(self, pinned: Pinned, options: EnhancerOptions | None = None) -> Model:
        return with_weights(pinned.name, self._weights(pinned), options)

    def descriptor(self, pinned: Pinned) -> Descriptor:
        return Descriptor(pinned.name, self._weights(pinned))
