"""The folder or prefix that holds the catalog, the manifests and the weights that were used."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from ..ops.errors import InputError, MissingFileError
from ..ops.storage import Location, PathLike, locate

FORMAT = 1  # of the store's layout, its tables and its manifests


@dataclass(frozen=True)
class Store:
    """Where things are within a store."""

    location: Location

    @classmethod
    def at(cls, path: PathLike | None) -> "Store":
        """The store at `path`, else at TAPETUM_STORE, else in the user's data folder."""
        data_home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
        return cls(locate(path or os.environ.get("TAPETUM_STORE") or data_home / "tapetum"))

    @property
    def _marker(self) -> Location:
        return self.location / "tapetum.json"

    def exists(self) -> bool:
        try:
            version = int(json.loads(self._marker.read())["format"])
        except MissingFileError:
            return False
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._marker}: not a Tapetum store's marker; choose another --store") from error
        if version > FORMAT:
            raise InputError(f"{self.location}: store format {version} is from a later release; upgrade Tapetum")
        return True

    def mark(self) -> None:
        self._marker.write(json.dumps({"format": FORMAT}).encode())

    @property
    def _home(self) -> Location:
        return self.location / "home.txt"

    def original(self) -> "Store | None":
        """The store that this one is a copy of, if that is still there. A store that was moved has none."""
        if self._home.stat() is None or (home := locate(self._home.read().decode())) == self.location:
            return None
        return Store(home) if Store(home).exists() else None

    def settle(self) -> None:
        """Note where it is, so that a copy can tell that it is one."""
        if self._home.stat() is None:
            self._home.write(str(self.location).encode())

    def table(self, name: str) -> Location:
        return self.location / "catalog" / name

    def manifests(self, destination: Location) -> Location:
        return self.location / "manifests" / hashlib.sha256(str(destination).encode()).hexdigest()[:24]

    def weights(self, sha256: str) -> Location:
        return self.location / "weights" / f"{sha256}.safetensors"

    def kept_weights(self, sha256: str) -> bytes:
        file = self.weights(sha256)
        if file.stat() is None or hashlib.sha256(weights := file.read()).hexdigest() != sha256:
            raise InputError(f"{file}: these pinned weights are missing or damaged; restore them, or pass --upgrade")
        return weights

    def keep_weights(self, weights: bytes) -> None:
        """Keep a copy under its hash, so that any result can be made again after an upgrade."""
        file = self.weights(hashlib.sha256(weights).hexdigest())
        if file.stat() is None:
            file.write(weights)
