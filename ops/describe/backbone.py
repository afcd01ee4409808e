"""Finding the backbone's weights. It imports no torch."""

import os

from ..errors import InputError, one_line
from ..storage import PathLike, locate

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_FILE = "model.safetensors"
_MOST_BYTES = 128 << 20


def find_backbone(folder: PathLike | None = None) -> bytes:
    """From `folder`, else TAPETUM_BACKBONE, else the hub's cache, else the hub."""
    if folder := folder or os.environ.get("TAPETUM_BACKBONE"):
        file = locate(folder) if locate(folder).stat() else locate(folder) / _FILE
        if (entry := file.stat()) is None:
            raise InputError(f"{file}: the backbone is missing; put {REPOSITORY}'s {_FILE} here")
        if entry.size > _MOST_BYTES:
            raise InputError(f"{file}: too large to be the backbone; put {REPOSITORY}'s {_FILE} here")
        return file.read()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return locate(hf_hub_download(REPOSITORY, _FILE, revision=REVISION)).read()
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise InputError(
            f"{REPOSITORY}: the backbone is not cached and could not be downloaded ({one_line(error, 80)}); "
            f"put its {_FILE} in a folder, and name that with --backbone or TAPETUM_BACKBONE"
        ) from error
