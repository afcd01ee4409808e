"""Pretrained models, from the Hugging Face hub at a pinned revision."""

import os

from .errors import InputError, one_line
from .storage import Location, PathLike, locate

FILE = "model.safetensors"


def find_pretrained(repository: str, revision: str, folder: PathLike | None, role: str) -> Location:
    """From `folder`, else the one in TAPETUM_ROLE, else the hub's cache, else the hub."""
    variable = f"TAPETUM_{role.upper()}"
    if folder := folder or os.environ.get(variable):
        file = locate(folder) if locate(folder).stat() else locate(folder) / FILE
        if file.stat() is None:
            raise InputError(f"{file}: the {role} is missing; put {repository}'s {FILE} here")
        return file
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return locate(hf_hub_download(repository, FILE, revision=revision))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise InputError(
            f"{repository}: the {role} is not cached and could not be downloaded ({one_line(error, 80)}); "
            f"put its {FILE} in a folder, and name that with --{role.lower()} or {variable}"
        ) from error
