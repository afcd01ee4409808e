"""Making an index, and holding later users to the models that it was made with."""

import re
from dataclasses import dataclass

from ..describe.backbone import REPOSITORY, REVISION
from ..describe.models import (
    ALGORITHM_VERSION,
    DEFAULT_DESCRIPTOR,
    DEFAULT_ENHANCER,
    Description,
    Descriptor,
    find_descriptor,
    find_enhancer,
)
from ..enhance.models import Model
from ..errors import InputError
from ..storage import Location, PathLike
from .files import OURS, get, new_id, put
from .versions import Models, Version, Weights, latest, publish

DEFAULT_MEMORY = 4 * 10**9


def parse_memory(memory: str | float) -> int:
    """Bytes, from a size such as 4GB, 512 MiB or 1.5g."""
    if isinstance(memory, int):
        return memory
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([kmgt])(i?)b?", str(memory).strip().lower())):
        raise InputError(f"--memory {memory}: not a size; give a number and a unit, such as 4GB or 512MB")
    return round(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))


@dataclass(frozen=True)
class ModelChoice:
    """The models that a user named. What is left out is the index's own, or for a new index the default."""

    descriptor: PathLike | None = None
    model: PathLike | None = None  # the enhancer, or "none"
    local_features: bool | None = None

    def _enhancer(self) -> Model | None:
        return find_enhancer(self.model or DEFAULT_ENHANCER)

    def check(self, index: Location, models: Models) -> None:
        """A shipped model's name means the index's copy of it, so an upgrade of Tapetum breaks no schedule."""
        named = [("--descriptor", self.descriptor, models.descriptor), ("--model", self.model, models.enhancer)]
        for option, wish, own in named:
            if wish is None:
                continue
            found = find_descriptor(wish) if option == "--descriptor" else self._enhancer()
            same = (found and (found.sha256 or found.name)) == (own and (own.sha256 or own.name))
            if not (same or (own and own.name == str(wish).lower() and "/" not in own.name)):
                raise InputError(
                    f"{index}: built with {option} {own.name if own else 'none'}, and {wish} is a different model "
                    "whose vectors would not compare; leave the option out, or build a new index"
                )
        if self.local_features not in (None, models.local_features):
            raise InputError(
                f"{index}: its frames have local features; leave the option out, or build a new index"
                if models.local_features
                else f"{index}: its frames have no local features; build a new index for them"
            )

    def create(self, index: Location, run_id: str) -> None:
        """Publish the empty first version. If another builder made one first, that one must suit."""
        descriptor = find_descriptor(self.descriptor or DEFAULT_DESCRIPTOR)
        create_index(index, run_id, descriptor, self._enhancer(), local_features=self.local_features is not False)
        self.check(index, latest(index).models)


def create_index(
    index: Location, run_id: str, descriptor: Descriptor, enhancer: Model | None, *, local_features: bool
) -> None:
    entries = (entry.name for entry in index.walk())
    stranger = next((name for name in entries if not re.match(rf"{OURS.pattern}|versions/\d{{12}}", name)), None)
    if stranger or index.stat():
        raise InputError(f"{index}: this is not an index, and not empty; choose a new folder")
    adapter = descriptor.network()
    if enhancer:
        enhancer.network()  # so that unusable weights leave no index behind

    def kept(model: Descriptor | Model) -> Weights:
        file = model.weights and put(index, f"models/{new_id()}.safetensors", model.weights)
        return Weights(name=model.name, sha256=model.sha256, file=file or None)

    models = Models(
        descriptor=kept(descriptor),
        enhancer=enhancer and kept(enhancer),
        backbone=f"{REPOSITORY}@{REVISION}",
        algorithm=ALGORITHM_VERSION,
        centres=adapter.centres,
        channels=adapter.channels,
        local_features=adapter.reranker is not None and local_features,
    )
    publish(index, Version(run_id=run_id, models=models, memory=DEFAULT_MEMORY, thin=False))


def description(index: Location, version: Version, backbone: bytes) -> Description:
    """How frames are described for this version, by the index's own weights and algorithm."""
    if version.models.algorithm > ALGORITHM_VERSION:
        raise InputError(f"{index}: its descriptors are from a later release; upgrade Tapetum")
    descriptor, enhancer = version.models.descriptor, version.models.enhancer
    return Description(
        Descriptor(descriptor.name, descriptor.file and get(index, descriptor.file)),
        enhancer and Model(enhancer.name, enhancer.file and get(index, enhancer.file)),
        backbone,
        version.load_fit(index),
        version.form,
        version.models.local_features,
        version.models.algorithm,
    )
