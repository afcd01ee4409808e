"""Finding the backbone's weights. It imports no torch."""

from ..errors import InputError
from ..hub import FILE, find_pretrained
from ..storage import PathLike

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
WIDTH = 384  # numbers in a token
_MOST_BYTES = 128 << 20


def find_backbone(folder: PathLike | None = None) -> bytes:
    file = find_pretrained(REPOSITORY, REVISION, folder, "backbone")
    if (entry := file.stat()) and entry.size > _MOST_BYTES:
        raise InputError(f"{file}: too large to be the backbone; put {REPOSITORY}'s {FILE} here")
    return file.read()
