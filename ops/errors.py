"""Expected errors. Each message is one line: the file, the cause and the remedy."""


class TapetumError(Exception):
    """The job failed for a reason outside Tapetum, such as a full disk."""

    exit_code = 1

    def __str__(self) -> str:
        """A damaged file can put a huge word in the middle."""
        text = super().__str__()
        return text if len(text) < 900 else f"{text[:550]} … {text[-300:]}"


class InputError(TapetumError):
    """The arguments or the input cannot be used as they are."""

    exit_code = 2


class UnknownOptionError(InputError, TypeError):
    """A function was given a keyword that it does not take."""


class RecordingError(InputError):
    """A recording cannot be read or written as it is. No other type of error is ever held against one."""


class AccessError(InputError):
    """Storage refused a file. That says nothing of what the file holds."""


class ChangedError(TapetumError):
    """A recording changed while it was read."""


class MissingFileError(TapetumError):
    """A file or object is not there."""


class BadFrameError(TapetumError):
    """One frame is unusable. It is rejected with this reason and the rest go on."""


class PassingError(TapetumError):
    """An I/O error that may go away. The work is tried again; it never rejects a frame."""


def one_line(error: object, limit: int | None = None) -> str:
    """Another library's message, fit to quote within one of ours."""
    return " ".join(str(error).split())[:limit]
