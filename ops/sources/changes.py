"""Whether a recording is still as it was listed."""

import posixpath

from .recording import Recording

ACTIVE = ".active"  # ends the name of a ROS 1 bag until its recorder closes it
_LOOSE = ("folder", "tum", "eth3d", "euroc", "kitti")


def is_container(recording: Recording) -> bool:
    """Whether many frames share a file. If not, listing its frames reads none of them."""
    return recording.kind not in _LOOSE


def has_changed(recording: Recording) -> bool:
    files = recording.files
    if len(files) == 1:
        found = (recording.root / files[0].name).stat()
        return found is None or found[1:] != files[0][1:]
    folder = posixpath.commonpath([posixpath.dirname(file.name) for file in files])
    found = {(posixpath.join(folder, entry.name), *entry[1:]) for entry in (recording.root / folder).walk()}
    return not found.issuperset(file for file in files if file.version)
