"""Local folders and S3 prefixes behind one interface."""

import os
import re
from pathlib import Path

from ..errors import InputError
from .local import LocalPath
from .location import Entry, Location, is_hidden
from .s3 import S3Path

__all__ = ["Entry", "LocalPath", "Location", "PathLike", "S3Path", "is_hidden", "locate"]

PathLike = str | os.PathLike[str] | Location


def locate(path: PathLike, *, follow_links: bool = True) -> Location:
    """The location that a user's path or `s3://` address names."""
    if isinstance(path, Location):
        return path
    text = os.fspath(path)
    if not text:
        raise InputError("a path is empty; name a file, a folder or an s3:// address")
    if not (address := re.match(r"([a-zA-Z][a-zA-Z0-9]+)://([^/]*)/?(.*)", text)):
        absolute = os.path.realpath if follow_links else os.path.abspath
        return LocalPath(Path(absolute(os.path.expanduser(text))))  # as in a shell, an unknown ~name is plain
    scheme, bucket, key = address.groups()
    if scheme.lower() != "s3" or not re.fullmatch(r"[\w.-]+", bucket):
        # The address is not echoed: it may hold a password.
        raise InputError(f"this {scheme}:// address cannot be used; give a local path or s3://bucket/prefix")
    return S3Path(bucket, key.strip("/"))
