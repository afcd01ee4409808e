"""Lists, trajectories and calibrations as text: rows of fields, parted by spaces, tabs, commas or semicolons."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from ..codecs.image_file import SUFFIXES, suffix
from ..errors import RecordingError
from ..storage import Location

MAX_TEXT = 512 << 20  # bytes: over ten hours of poses at 200 Hz
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?")
_PATH = re.compile(r"([^,;\t\xa0\"]+?\.[A-Za-z]{3,4})(?:[\s,;\"']|$)")
_SEPARATORS = str.maketrans(",;\t\xa0\"'", "      ")


@dataclass
class Table:
    """The lines that start with a number. Comments, blank lines and titles above the first are left out."""

    file: Location
    text: str

    @classmethod
    def read(cls, file: Location) -> "Table":
        if (entry := file.stat()) and entry.size > MAX_TEXT:
            raise RecordingError(f"{file}: text files are limited to {MAX_TEXT >> 20} MiB; split the sequence")
        try:
            return cls(file, file.read().decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise RecordingError(f"{file}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from error

    def error(self, line: int, problem: str) -> RecordingError:
        return RecordingError(f"{self.file}: line {line}: {problem}; correct or remove the line")

    def lines(self) -> Iterator[tuple[int, str, list[str]]]:
        """Each row's line number, text and fields."""
        begun = False
        for number, line in enumerate(self.text.splitlines(), 1):
            fields = line.translate(_SEPARATORS).partition("#")[0].split()
            if not fields:
                continue
            if _NUMBER.fullmatch(fields[0]) and (begun or not _is_title(fields)):
                if "," in line and _has_decimal_commas(line.partition("#")[0].rstrip()):
                    raise RecordingError(f"{self.file}: line {number}: a comma may be a decimal mark here; use points")
                begun = True
                yield number, line, fields
            elif begun or _is_damaged_row(fields):
                raise self.error(number, f"{fields[0][:40]!r} is not a number")

    def time(self, line: int, field: str, unit: int) -> int:
        """Exact nanoseconds, which a float cannot hold. `unit` is the nanoseconds in one of the file's units."""
        if abs(time := Decimal(field) * unit) >= 2**63:
            raise self.error(
                line, f"the time {field} is too large to be in seconds" if unit > 1 else "the time is too large"
            )
        return round(time)

    def numbers(self, line: int, fields: list[str], count: int) -> list[float]:
        if len(fields) < count:
            raise self.error(line, f"{count} numbers are needed, and there are {len(fields)}")
        try:
            return list(map(float, fields[:count]))
        except ValueError as error:
            raise self.error(line, str(error)[:80]) from error

    def values(self) -> list[float]:
        """Every number, whatever the rows."""
        return [value for line, _, fields in self.lines() for value in self.numbers(line, fields, len(fields))]

    def matrix(self) -> np.ndarray:
        """Rows of equally many numbers. numpy reads them; they are gone through one by one only to name a fault."""
        if (first := next(self.lines(), None)) is None:
            return np.empty((0, 0))
        body = self.text.translate(_SEPARATORS).splitlines()[first[0] - 1 :]
        try:
            return np.loadtxt(body, ndmin=2)
        except ValueError as error:
            for line, _, fields in self.lines():
                self.numbers(line, fields, max(len(fields), len(first[2])))
                if len(fields) > len(first[2]):
                    raise self.error(line, f"{len(fields)} numbers, after rows of {len(first[2])}") from error
            raise RecordingError(f"{self.file}: not a table of numbers ({error}); check the file") from error

    def timed(self, unit: int, count: int, *, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """Rows of a time and `count` numbers, which more may follow unless `exact`."""
        times, rows, width = [], [], count + 1 if exact else 0
        for line, _, fields in self.lines():
            if len(fields) != (width := width or len(fields)):  # an empty cell would shift the rest
                raise self.error(line, f"{width} numbers are needed, and there are {len(fields)}")
            rows.append(self.numbers(line, fields, count + 1)[1:])
            times.append(self.time(line, fields[0], unit))
        return np.array(times, np.int64), np.reshape(rows, (len(times), count))

    def files(self, unit: int) -> list[tuple[int, str]]:
        """Rows of a time and a path, which may hold spaces."""
        rows = []
        for line, text, fields in self.lines():
            match = _PATH.match(text.partition(fields[0])[2].strip(",;\t\xa0\"' "))
            path = match[1].replace("\\", "/").removeprefix("./") if match else ""
            if not path or path.startswith("/") or ".." in path.split("/"):
                raise self.error(line, "a path inside the sequence's folder is needed after the time")
            rows.append((self.time(line, fields[0], unit), path))
        if not rows:
            raise RecordingError(f"{self.file}: the list names no images; write a time and a path on each line")
        return rows


def _has_decimal_commas(row: str) -> bool:
    """A comma stands between digits, while something else parts the fields."""
    return bool(re.search(r"\d,\d", row) and re.search(r'\d"?[;\t ]|"-?\d+,\d+"', row))


def _is_title(fields: list[str]) -> bool:
    """Such as "2024 night run": it starts with a number, but holds no other, and no file's name."""
    return len(fields) > 1 and not any(
        _NUMBER.fullmatch(field) or re.search(r"\.\w{3,4}$", field) for field in fields[1:]
    )


def _is_damaged_row(fields: list[str]) -> bool:
    """It does not start with a number, but it names an image or is mostly numbers, so it is no title."""
    numbers = sum(bool(re.fullmatch(r"[\d.eE+-]+", field)) for field in fields)
    return any(suffix(field) in SUFFIXES for field in fields) or numbers > max(2, len(fields) / 2)


def seconds(time: int) -> str:
    """Nanoseconds as exact decimal seconds, with six places if they suffice."""
    text = f"{Decimal(time).scaleb(-9):.9f}"
    return text.removesuffix("000")
