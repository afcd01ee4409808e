"""Checks a GPU's results against the CPU's, and times it. It needs no Ray, Prefect, FAISS or Delta Lake."""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from tapetum.ops import weights
from tapetum.ops.describe.backbone import find_backbone
from tapetum.ops.describe.fit import WIDEST, Fit
from tapetum.ops.describe.forms import unpack_tokens
from tapetum.ops.describe.models import Description, find_descriptor
from tapetum.ops.describe.shrink import shrink
from tapetum.ops.describe.vlad import fit_centres
from tapetum.ops.device import choose_device
from tapetum.ops.enhance.darken import darken
from tapetum.ops.enhance.exposure import measure
from tapetum.ops.enhance.models import SHIPPED, find_model
from tapetum.ops.enhance.two_stage import TwoStage
from tapetum.ops.scenes import draw_warehouse
from tapetum.ops.threads import usable_cores
from tapetum.ops.treatment import Subject

from .harness import row, timed
from .inputs import dark_folder, dark_frames


def check(what: str, figure: float, target: float, *, most: bool = False) -> bool:
    row(
        what,
        figure,
        f"{'at most' if most else 'at least'} {target}",
        "met" if (met := (figure <= target) == most) else "MISSED",
    )
    return met


def agreement(device: str) -> list[bool]:
    subjects, met = [Subject("", frame, measure(frame)) for frame in dark_frames(752, 464, 4)], []
    for name in SHIPPED:
        cpu, other = (
            np.stack(find_model(name).load(one, threads=usable_cores(), frames=1)(subjects)) for one in ("cpu", device)
        )
        met.append(
            check(f"{name}: grey levels from the CPU's", float(np.abs(cpu.astype(int) - other).mean()), 1, most=True)
        )
    return met


def places(device: str, count: int) -> list[bool]:
    """Drawn places by day, and shifted views of them at 1/300 of the light."""
    rng, scenes = np.random.default_rng(0), [draw_warehouse(seed, 300, 520) for seed in range(count)]
    day, night = (
        [shrink(one[:250, :440]) for one in scenes],
        [shrink(darken(one[40:, 70:], 1 / 300, rng)) for one in scenes],
    )
    models = find_descriptor("dspformer"), find_model("resem"), find_backbone()
    some = Description(*models).load(device, threads=usable_cores())(day[:16])
    fit = Fit(fit_centres(unpack_tokens(torch.from_numpy(np.stack([one.record for one in some])), 384), 32).numpy())
    recalls = []
    for name in ("cpu", device):
        describer = Description(*models, fit, "final", True).load(name, threads=usable_cores())
        day_rows, night_rows = (
            [one for n in range(0, count, 8) for one in describer(frames[n : n + 8])] for frames in (day, night)
        )
        stored, asked = (
            np.stack([one.record.view(np.float16) for one in rows]).astype(np.float32)
            for rows in (day_rows, night_rows)
        )
        recalls.append(100 * float(((asked @ stored.T).argmax(1) == np.arange(count)).mean()))
    local, times = np.stack([day_rows[n % count].local for n in range(25)]), []
    for number in range(7):
        started = time.perf_counter()
        [query] = describer([night[number % count]], queries=True)
        describer.rerank(query.local, local, np.zeros(25))
        times.append(1000 * (time.perf_counter() - started))
    return [
        check(f"points of recall from the CPU's {recalls[0]:.1f}", abs(recalls[0] - recalls[1]), 1, most=True),
        check("ms to describe a query and re-rank 25 hits", statistics.median(times), 25, most=True),
    ]


def throughput(folder: Path, frames: int) -> list[bool]:
    full, met = TwoStage(), []
    (table_one := folder / "full.safetensors").write_bytes(weights.dump(full, "two-stage", full.arguments, {}))
    sources = {suffix: dark_folder(folder / suffix, frames, 752, 464, suffix) for suffix in ("png", "jpg")}
    for model, suffix, target in (("compact", "png", 1000), ("compact", "jpg", 4000), (table_one, "jpg", 550)):
        seconds = timed("benchmarks.contenders", "bare-worker", sources[suffix], folder / "out", model).printed[
            "seconds"
        ]
        shutil.rmtree(folder / "out")
        met.append(
            check(
                f"{'Table I, untrained' if model == table_one else model}, {suffix}: frames/s", frames / seconds, target
            )
        )
    seconds = timed("benchmarks.describe", "--contenders", "bare-worker", "--run", sources["jpg"]).seconds
    return [*met, check(f"JPEG files to descriptors of {WIDEST} numbers: frames/s", frames / seconds, 3000)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=40_000)
    parser.add_argument("--places", type=int, default=200)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the command")
    options = parser.parse_args()
    device = choose_device(options.device)
    row("On " + (torch.cuda.get_device_name() if device == "cuda" else "the CPU"), "Measured", "Target for an H100", "")
    with tempfile.TemporaryDirectory() as folder:
        met = agreement(device) + places(device, options.places) + throughput(Path(folder), options.frames)
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
