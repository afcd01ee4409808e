"""`tapetum demo`: the main job, through Prefect and Ray, on pictures that Tapetum draws itself."""

from dataclasses import dataclass

import numpy as np

from ..ops.codecs import image_file, png
from ..ops.enhance.darken import darken
from ..ops.errors import InputError
from ..ops.scenes import draw_warehouse
from ..ops.storage import PathLike, locate
from ..tasks.job import Progress, no_progress
from ..tasks.result import RunResult
from .enhancing import enhance

_FRAMES = 32
_MARKER = ".tapetum-demo"


@dataclass(frozen=True)
class DemoResult:
    run: RunResult
    store: str
    picture: str
    psnr_dark: float
    psnr_enhanced: float


def _psnr(frames: list[np.ndarray], references: list[np.ndarray]) -> float:
    import torch

    from ..ops.metrics.fidelity import psnr

    return psnr(*(torch.from_numpy(np.stack(side)) / 255 for side in (frames, references))).mean().item()


def demo(
    folder: PathLike = "tapetum-demo", *, store: PathLike | None = None, progress: Progress = no_progress
) -> DemoResult:
    """Draw dark pictures in `folder` and enhance them. The store is in the folder unless one is named."""
    home = locate(folder)
    if (home / _MARKER).stat() is None and next(home.walk(), None):
        raise InputError(f"{home}: the folder holds files that the demo did not write; name a new one")
    (home / _MARKER).write(b"")
    names = [f"rack-{index:02}.png" for index in range(_FRAMES)]
    lit = [draw_warehouse(index) for index in range(_FRAMES)]
    dark = [
        darken(scene, 1 / (60, 100, 150, 250)[seed % 4], np.random.default_rng(seed)) for seed, scene in enumerate(lit)
    ]
    for name, pixels in zip(names, dark, strict=True):
        if (file := home / "dark" / name).stat() is None:
            file.write(png.write(pixels))

    store = locate(store or home / "store")
    run = enhance(home / "dark", home / "enhanced", store=store, executor="ray", prefect=True, progress=progress)

    enhanced = [image_file.decode((home / "enhanced" / name).read()).pixels for name in names]
    picture = home / "before-after.png"
    picture.write(png.write(np.vstack([np.hstack(row[:3]) for row in (dark, enhanced)])))
    return DemoResult(run, str(store), str(picture), _psnr(dark, lit), _psnr(enhanced, lit))
