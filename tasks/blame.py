"""Whose fault an error is, by its type."""

from ..ops.errors import AccessError, ChangedError, MissingFileError, RecordingError, TapetumError, one_line
from ..ops.sources.changes import has_changed
from ..ops.sources.recording import Recording
from .pool import DEATHS, WorkerLostError


def changed(recording: Recording) -> ChangedError:
    return ChangedError(f"{recording.root / recording.name}: it changed while it was read; run again")


def blame(error: BaseException, recording: Recording | None) -> TapetumError:
    """The error, if it stops only this recording. Any other is raised, since the next recording would meet it too.

    An AccessError stops only this one, but is not its fault: it must be tried again, and the run must fail.
    """
    if not isinstance(error, Exception):
        raise error
    if not isinstance(error, TapetumError):
        cause = f"{type(error).__name__}: {one_line(error, 200)}"
        raise TapetumError(f"a worker failed ({cause}); the same command will carry on from here") from error
    if recording is None:
        raise error
    if isinstance(error, RecordingError | MissingFileError | WorkerLostError) and has_changed(recording):
        return changed(recording)
    if isinstance(error, WorkerLostError):
        return WorkerLostError(f"{DEATHS} workers in a row were lost with nothing else in hand: {error}")
    if isinstance(error, RecordingError | ChangedError | AccessError):
        return error
    raise error
