"""What was found of a run's sensors, in words."""

from collections.abc import Mapping

COUNTS = ("white.", "mosaic.", "black.", "bordered", "blank")  # how the names of its counts begin


def _frames(count: float) -> str:
    return f"{count:.0f} frame{'' if count == 1 else 's'}"


def sensor_notes(counts: Mapping[str, float]) -> list[str]:
    notes = []
    for name, count in sorted(counts.items()):
        kind, _, value = name.partition(".")
        if kind == "white":
            level = f"a white level of {value} ({int(value).bit_length()} bits)"
            notes.append(f"{_frames(count)}: {level}; --bit-depth sets it")
        elif kind == "mosaic":
            notes.append(f"{_frames(count)}: a Bayer mosaic, taken as {value} and kept one; --bayer sets the pattern")
    if count := counts.get("black.frames"):
        level = f"{counts['black.sum'] / count:.0f}"
        notes.append(f"{_frames(count)}: a black level of about {level} was taken off; --black-level sets it")
    if count := counts.get("bordered"):
        notes.append(f"{_frames(count)}: a black border or mask, left as it is")
    if count := counts.get("blank"):
        notes.append(f"{_frames(count)}: blank, with only black or noise as under a lens cap, and left dark")
    return notes
