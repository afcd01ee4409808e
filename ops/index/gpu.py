"""Whether faiss-gpu works here."""

import subprocess
import sys
from functools import cache

import faiss

_PROBE = """
import faiss, numpy
points = numpy.eye(64, dtype="float32")
index = faiss.index_cpu_to_all_gpus(faiss.IndexFlatL2(64))
index.add(points)
assert index.search(points, 1)[1][:, 0].tolist() == list(range(64))
"""


@cache
def faiss_gpu_problem() -> str | None:
    """Tried in a child process: a wheel built for other cards aborts."""
    if not hasattr(faiss, "StandardGpuResources"):
        return "this FAISS was built without CUDA"
    try:
        failed = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, timeout=120).returncode
    except subprocess.TimeoutExpired:
        failed = True
    return "a search on the GPU failed" if failed else None
