"""Writing treated frames, in the kind that they were read or in another."""

from collections.abc import Callable

from ..sources.recording import Recording
from .files import FileSink
from .sink import Order, Sink

# The sink that writes each kind of recording back as that kind.
NATIVE: dict[str, Callable[[Recording, Order], Sink]] = {"folder": FileSink}


def sink_for(recording: Recording, order: Order, layout: str) -> Sink:
    return NATIVE[recording.kind](recording, order)
