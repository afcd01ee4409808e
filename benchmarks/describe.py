"""JPEG files to place descriptors, and the time of one re-ranked query, beside a loop over transformers' DINOv2."""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from tapetum.ops.describe.backbone import REPOSITORY, REVISION, find_backbone
from tapetum.ops.describe.fit import WIDEST, Fit
from tapetum.ops.describe.models import Description, find_descriptor
from tapetum.ops.describe.shrink import SIZE
from tapetum.ops.enhance.models import find_model
from tapetum.ops.index.parts import PartOrder
from tapetum.ops.sources import open_source
from tapetum.ops.sources.traversals import spots
from tapetum.ops.storage import locate
from tapetum.ops.threads import usable_cores
from tapetum.tasks.shard import Sharding
from tapetum.tasks.worker import ShardWorker, Workload

from .harness import row, tapetum, timed
from .inputs import dark_folder


def loop(folder: Path) -> None:
    """The backbone alone, in batches of 16, with no enhancer and no pooling."""
    from transformers import Dinov2Model

    device, files = "cuda" if torch.cuda.is_available() else "cpu", sorted(folder.iterdir())
    model = Dinov2Model.from_pretrained(REPOSITORY, revision=REVISION).to(device)
    for start in range(0, len(files), 16):
        frames = [cv2.resize(cv2.imread(str(file)), SIZE) for file in files[start : start + 16]]
        with torch.inference_mode():
            model(torch.from_numpy(np.stack(frames)).to(device).permute(0, 3, 1, 2) / 255).last_hidden_state.cpu()


def bare_worker(folder: Path) -> None:
    """What a worker does for a grown index. It needs no Ray, Prefect, FAISS or Delta Lake."""
    rng, [recording] = np.random.default_rng(0), open_source(locate(folder)).recordings
    fit = Fit(*(rng.standard_normal(shape, np.float32) for shape in ((32, 384), (32 * 384,), (32 * 384, WIDEST))))
    order = Description(find_descriptor("dspformer"), find_model("resem"), find_backbone(), fit, "final", True)
    worker = ShardWorker(Workload(description=order), device="auto", cores=usable_cores(), frames=len(recording.files))
    survey = recording.survey(worker.threads)
    sharding, placed = (
        Sharding(survey, {"images"}, temporal=False, remote=False, frames=None),
        spots(recording, survey, {"images"}, None),
    )
    part = PartOrder(locate(folder.parent / "parts"), "benchmark", "final", "{}", placed, {})
    with ThreadPoolExecutor(2) as lanes:
        cuts = sharding.cut(range(len(survey.blocks)))
        list(lanes.map(worker.run, (replace(sharding.shard(cut, []), part=part) for cut in cuts)))
    worker.close()


def queries(folder: Path) -> None:
    from tapetum.flows import PlaceIndex

    frame = cv2.imread(str(folder / "frames/000000.jpg"))
    row(
        "`index query` of one image, seconds",
        tapetum(folder, "index", "query", folder / "index", folder / "frames/000000.jpg").seconds,
    )
    with PlaceIndex(folder / "index") as index:
        for label, rerank in (("re-ranked", True), ("not re-ranked", False)):
            times = []
            for _ in range(7):
                started = time.perf_counter()
                index.search(frame, rerank=rerank)
                times.append(1000 * (time.perf_counter() - started))
            row(f"`search`, {label}, ms", statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=96)
    parser.add_argument(
        "--contenders", nargs="+", default=["tapetum", "loop"], choices=["tapetum", "loop", "bare-worker"]
    )
    parser.add_argument("--run", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        return {"loop": loop, "bare-worker": bare_worker}[options.contenders[0]](options.run)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frames = dark_folder(folder / "frames", options.frames, 752, 464, "jpg")
        row("contender", "frames/s", "MB")
        for contender in options.contenders:
            if contender == "tapetum":
                timing = tapetum(folder, "index", "build", folder / "index", frames)
            else:
                timing = timed(__spec__.name, "--contenders", contender, "--run", frames)
            row(contender, options.frames / timing.seconds, timing.megabytes)
        if "tapetum" in options.contenders:
            queries(folder)


if __name__ == "__main__":
    main()
