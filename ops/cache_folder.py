"""Where this user's readers keep their copies of indexes."""

import os
from pathlib import Path


def cache_folder() -> Path:
    root = os.environ.get("TAPETUM_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tapetum")
    return Path(root).expanduser() / "indexes"
