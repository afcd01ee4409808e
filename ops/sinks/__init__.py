"""Writing treated frames, in the kind that they were read or in another."""

from importlib import import_module

from ..sources.recording import Recording
from .sink import Order, Sink

# The module and class that write each kind of recording back as that kind, and each --layout.
NATIVE = {
    "folder": "files.FileSink",
    **dict.fromkeys(("tum", "eth3d", "euroc", "kitti"), "dataset.DatasetSink"),
    **dict.fromkeys(("bag", "mcap", "db3", "ros2"), "log.LogSink"),
    "tar": "tar.TarSink",
    "video": "video.VideoSink",
}
LAYOUTS = {
    "folder": "convert.FolderLayout",
    "tar": "tar.TarLayout",
    "tum": "slam_layouts.TumLayout",
    "euroc": "slam_layouts.EurocLayout",
}


def sink_for(recording: Recording, order: Order, layout: str) -> Sink:
    module, name = (NATIVE[recording.kind] if layout == "same" else LAYOUTS[layout]).split(".")
    return getattr(import_module(f".{module}", __name__), name)(recording, order)
