"""The ways to enhance a folder that Tapetum is timed against. Each prints its seconds once started."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from tapetum.ops.enhance.exposure import measure
from tapetum.ops.enhance.models import find_model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class ZeroDceShaped(nn.Module):
    """Seven 32-channel convolutions at full size that give eight curves. Only its cost matters, so it is untrained."""

    def __init__(self) -> None:
        super().__init__()
        shapes = [(3, 32), (32, 32), (32, 32), (32, 32), (64, 32), (64, 32), (64, 24)]
        self.layers = nn.ModuleList(nn.Conv2d(*shape, 3, padding=1) for shape in shapes)

    def forward(self, frames: Tensor, _exposure: Tensor) -> Tensor:
        image = frames.permute(0, 3, 1, 2).contiguous()
        x, skips = image, []
        for depth, layer in enumerate(self.layers):
            x = layer(torch.cat([skips.pop(), x], 1) if depth > 3 else x)
            x = x.tanh() if depth == 6 else x.relu_()
            skips += [x] if depth < 3 else []
        for curve in x.split(3, 1):
            image = image + curve * (image * image - image)
        return image.permute(0, 2, 3, 1)


def compact() -> nn.Module:
    return find_model("compact").network()


@torch.inference_mode()
def infer(model: nn.Module, frames: np.ndarray) -> np.ndarray:
    exposure = torch.from_numpy(np.stack([measure(frame) for frame in frames])).to(DEVICE)
    white, batch = np.iinfo(frames.dtype).max, torch.tensor(frames).reshape(*frames.shape[:3], -1)
    result = model(batch.to(DEVICE) / white, exposure)
    return (result.clamp(0, 1) * white).round().cpu().numpy().astype(frames.dtype)


def loop(model: nn.Module, source: Path, out: Path) -> None:
    model.to(DEVICE).eval()
    for file in sorted(source.iterdir()):
        cv2.imwrite(str(out / file.name), infer(model, cv2.imread(str(file), cv2.IMREAD_UNCHANGED)[None])[0])


def ray_data(source: Path, out: Path) -> None:
    """read_images, map_batches on a pool of actors, write_images: the pattern in Ray's guide to batch inference."""
    from tapetum.tasks.ray_session import ray_session

    class Enhance:
        def __init__(self) -> None:
            self.model = compact().to(DEVICE)

        def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
            return {"image": infer(self.model, np.ascontiguousarray(batch["image"][..., ::-1]))[..., ::-1].copy()}

    with ray_session(object_store_memory=4 << 30):
        import ray.data

        ray.data.DataContext.get_current().enable_progress_bars = False
        # Actors that held whole cores would leave none for reading and writing, and the pipeline would hang.
        cores = int(ray.cluster_resources()["CPU"])
        share = {"num_gpus": 1, "batch_size": 16} if DEVICE == "cuda" else {"num_cpus": 0, "batch_size": 1}
        pool = ray.data.ActorPoolStrategy(size=1 if DEVICE == "cuda" else cores)
        images = ray.data.read_images(
            str(source), override_num_blocks=max(4 * cores, len(list(source.iterdir())) // 32)
        )
        suffix = next(source.iterdir()).suffix[1:].replace("jpg", "jpeg")
        images.map_batches(Enhance, compute=pool, **share).write_images(str(out), "image", suffix)


def bare_worker(source: Path, out: Path, name: str = "compact") -> None:
    """Tapetum's pipeline alone, for a machine without Ray, Prefect or Delta Lake."""
    from tapetum.catalog.manifests import Manifests
    from tapetum.ops.options import TransformOptions
    from tapetum.ops.sources import open_source
    from tapetum.ops.storage import locate
    from tapetum.ops.threads import Threads, usable_cores
    from tapetum.tasks.commit import Target
    from tapetum.tasks.destination import Destination
    from tapetum.tasks.executor import Executor
    from tapetum.tasks.pipeline import Pipeline
    from tapetum.tasks.stage import Work
    from tapetum.tasks.stages.transform import Transform
    from tapetum.tasks.steps import Steps, no_progress

    options, found = TransformOptions(executor="local"), open_source(locate(source))
    destination, manifests = Destination(locate(out), None, found.location), Manifests(locate(out / ".manifests"))
    target = Target("benchmark", found.root, destination.folder, manifests)
    with Threads(usable_cores()) as threads, Executor(options) as executor:
        ledger = destination.ledger(manifests, threads, overwrite=False)
        stage = Transform("enhance", find_model(name), options, destination, target, ledger, threads)
        works = [Work(recording, {stage.name}) for recording in found.recordings]
        Pipeline(options, executor, Steps(), no_progress).run([stage], works)


CONTENDERS = {
    "zero-dce-loop": lambda source, out: loop(ZeroDceShaped(), source, out),
    "loop": lambda source, out: loop(compact(), source, out),
    "ray-data": ray_data,
    "bare-worker": bare_worker,
}

if __name__ == "__main__":
    name, source, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    out.mkdir()
    started, stdout, sys.stdout = time.perf_counter(), sys.stdout, sys.stderr
    CONTENDERS[name](source, out, *sys.argv[4:])
    print(json.dumps({"seconds": time.perf_counter() - started}), file=stdout)
