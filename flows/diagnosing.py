"""`tapetum doctor`: tries each part for real, and says how to mend what fails."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

import numpy as np

from ..catalog.store import Store
from ..catalog.tables import Catalog
from ..ops.codecs import image_file, png
from ..ops.device import gpu_problem
from ..ops.enhance.darken import darken
from ..ops.enhance.exposure import measure
from ..ops.enhance.models import find_model
from ..ops.errors import TapetumError, one_line
from ..ops.options import DEFAULT_MODEL
from ..ops.scenes import draw_warehouse
from ..ops.slam.engines.orbslam2 import OrbSlam2
from ..ops.slam.engines.orbslam3 import LIBRARIES
from ..ops.slam.suite import Suite
from ..ops.storage import PathLike
from ..ops.threads import usable_cores
from ..ops.treatment import Subject
from ..tasks.ray_session import ray_session
from .prefect_session import prefect_session


@dataclass(frozen=True)
class Check:
    """The result of trying one part."""

    name: str
    status: Literal["ok", "absent", "failed"]  # an absent part is optional
    detail: str


class _AbsentError(TapetumError):
    """An optional part is not installed."""


def _gpu() -> str:
    import torch

    if problem := gpu_problem():
        kind = TapetumError if torch.cuda.is_available() else _AbsentError
        raise kind(f"{problem}, so jobs use the CPU; for a GPU, install its driver and a matching CUDA build of torch")
    return f"a half-precision convolution ran on {torch.cuda.get_device_name()}"


def _model() -> str:
    model = find_model(DEFAULT_MODEL)
    engine = model.load("auto", threads=usable_cores(), frames=1)
    dark = image_file.decode(png.write(darken(draw_warehouse(0, 96, 128), 1 / 100, np.random.default_rng(0)))).pixels
    [bright] = engine([Subject("check", dark, measure(dark))])
    if bright is None or bright.mean() < 3 * dark.mean():
        raise TapetumError(f"{model.name} did not brighten a dark picture on {engine.device}; reinstall Tapetum")
    return f"{model.name} ({str(model.sha256)[:12]}) enhanced a picture on {engine.device}, {usable_cores()} cores"


def _store(store: Store) -> str:
    catalog = Catalog(store)
    catalog.create()
    probe = store.location / f".doctor-{secrets.token_hex(4)}"
    probe.write(b"probe")
    probe.delete()
    [count] = catalog.sql("SELECT count(*) AS runs FROM runs", ["runs"])
    return f"wrote to {store.location}; its catalog holds {count['runs']} runs"


def _ray() -> str:
    with ray_session() as private:
        import ray

        ray.get(ray.remote(num_cpus=0)(lambda: None).remote(), timeout=60)  # pyright: ignore
        cpus, gpus = (ray.cluster_resources().get(kind, 0) for kind in ("CPU", "GPU"))
    where = "an embedded cluster" if private else "your cluster"
    return f"Ray {version('ray')} ran a task on {where} of {cpus:g} CPUs and {gpus:g} GPUs"


def _prefect() -> str:
    if not os.environ.get("PREFECT_API_URL"):
        return f"Prefect {version('prefect')} is installed; without PREFECT_API_URL, flows use an embedded server"
    with prefect_session():
        return f"Prefect {version('prefect')} reached the server at PREFECT_API_URL"


def _compiler() -> str:
    if importlib.util.find_spec("triton") is None:
        raise _AbsentError("without Triton, long GPU jobs run uncompiled; it comes with CUDA builds of torch")
    return "Triton is installed, so long GPU jobs are compiled"


def _faiss() -> str:
    from ..ops.index.gpu import faiss_gpu_problem

    if problem := faiss_gpu_problem():
        raise _AbsentError(f"{problem}, so indexes are built on the CPU; docs/places.md says how to use a GPU")
    return "FAISS searched on the GPU"


def _orbslam2() -> str:
    if not os.environ.get("TAPETUM_ORBSLAM2"):
        raise _AbsentError("to use your build, point TAPETUM_ORBSLAM2 at the folder of rgbd_tum, or the checkout")
    display = "with Xvfb" if shutil.which("Xvfb") else "without Xvfb: install it unless the build has no viewer"
    return f"{OrbSlam2(Suite.model_construct(sequence=[])).build('rgbd')}, {display}"


def _orbslam3() -> str:
    if importlib.util.find_spec("pyorbslam3") is None:
        raise _AbsentError("for SLAM without a C++ build, install Tapetum's `slam` extra (Linux x86_64)")
    if subprocess.run([sys.executable, "-c", "import pyorbslam3"], capture_output=True).returncode:
        raise TapetumError(f"pyorbslam3 cannot load; on Debian or Ubuntu, install {LIBRARIES}")
    return f"pyorbslam3 {version('pyorbslam3')} loads"


def _try(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except TapetumError as error:
        return Check(name, "absent" if isinstance(error, _AbsentError) else "failed", str(error))
    except Exception as error:  # finding what is broken is this command's job
        cause = one_line(error, 200)
        return Check(name, "failed", f"{type(error).__name__}: {cause}; reinstall with the versions in constraints.txt")


def doctor(*, store: PathLike | None = None) -> list[Check]:
    """Check the model, the GPU, the store, Ray, Prefect and the optional parts."""
    checks = {
        "model": _model,
        "gpu": _gpu,
        "compiler": _compiler,
        "faiss-gpu": _faiss,
        "store": lambda: _store(Store.at(store)),
        "ray": _ray,
        "prefect": _prefect,
        "orbslam2": _orbslam2,
        "orbslam3": _orbslam3,
    }
    return [_try(name, check) for name, check in checks.items()]
