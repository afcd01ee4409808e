"""Setting up DSPFormer to learn, from photographs or from two traversals of one route."""

from dataclasses import dataclass
from typing import Any

from ..describe.backbone import find_backbone
from ..describe.dinov2 import Dinov2
from ..describe.dspformer import DSPFormer
from ..describe.models import Descriptor
from ..enhance.models import Model
from ..index.truth import Truth
from ..sources import open_source
from ..storage import Location, PathLike
from ..threads import Threads, usable_cores
from . import dspformer_recipe
from .course import Course, Lesson
from .photographs import Footage, load_footage
from .places import Places, imagined_places, revisited_places
from .trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class DescriptorCourse(Course):
    """A training of DSPFormer."""

    revisit: Location | None
    truth: Truth
    places: int
    enhancer: Model | None
    backbone: PathLike | None

    def settings(self) -> dict[str, Any]:
        enhancer = self.enhancer and (self.enhancer.sha256 or self.enhancer.name)
        return super().settings() | {"places": self.places, "enhancer": enhancer, **vars(self.truth)}

    def _places(self) -> tuple[Places, Footage]:
        source = open_source(self.source)
        if self.revisit is None:
            footage = load_footage(source)
            return imagined_places(footage.lit, self.places, self.seed), footage
        with Threads(usable_cores()) as threads:
            places = revisited_places(source, open_source(self.revisit), self.truth, self.places, self.seed, threads)
        return places, Footage([views[0].frame for views in places.views], [views[1].frame for views in places.views])

    def prepare(self, trainer: Trainer) -> Lesson:
        """The backbone sees each view once."""
        device = trainer.device
        model = DSPFormer() if self.start is None else Descriptor("--start", self.start).network()
        assert isinstance(model, DSPFormer)
        places, footage = self._places()
        backbone = Dinov2(find_backbone(self.backbone)).to(device)
        enhancer, seen = self.enhancer and self.enhancer.network().to(device), []
        for views in places.views:
            seen.append([dspformer_recipe.see(view, backbone, enhancer, device) for view in views])
            trainer.on_progress("describing places", len(seen), len(places.same))
        fine = self.start is not None
        phases = dspformer_recipe.phases(model.to(device), seen, places.same, self.steps, trainer.rng, fine=fine)
        return Lesson(model, {"width": model.width}, phases, footage)
