"""A report's charts, as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .findings import Cells

_BEFORE, _AFTER = "#7a8494", "#0b7a75"
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
}
_TRENDS = {
    "written": "Frames written",
    "frames_per_second": "Frames a second",
    "rejected": "Frames rejected",
    "brightness": "Brightness of the input (%)",
    "coverage": "Median SLAM coverage (%)",
    "ate": "Median ATE (cm)",
}


def _svg(width: float, height: float, draw: Any) -> bytes:
    with matplotlib.rc_context(_STYLE):
        draw(figure := Figure((width, height)))
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return image.getvalue()


def _panel(figure: Figure) -> Any:
    return figure.add_axes((0.13, 0.2, 0.84, 0.75))


def brightness(samples: Sequence[Cells]) -> bytes:
    timed = samples[0]["time"] is not None
    x = [(one["time"] - samples[0]["time"]) / 1e9 if timed else one["number"] for one in samples]

    def draw(figure: Figure) -> None:
        axes = _panel(figure)
        for when, colour in (("after", _AFTER), ("before", _BEFORE)):
            axes.plot(x, [100 * one[f"brightness_{when}"] for one in samples], ".-", color=colour, label=when, ms=3)
        axes.set(xlabel="seconds" if timed else "frame", ylabel="% of white", ylim=(0, 100))
        axes.legend(frameon=False, ncols=2, loc="upper right")

    return _svg(4.2, 2.1, draw)


def trends(runs: Sequence[Cells]) -> Mapping[str, bytes]:
    """By title, for each figure that at least two of the runs have."""
    charts = {}
    for name, title in _TRENDS.items():
        points = [(number + 1 - len(runs), run[name]) for number, run in enumerate(runs) if run.get(name) is not None]

        def draw(figure: Figure, points: list[tuple[int, float]] = points) -> None:
            axes = _panel(figure)
            axes.plot(*zip(*points, strict=True), "o-", color=_AFTER, ms=4, clip_on=False)
            axes.set(xlabel="runs before this one", ylim=(0, 1.15 * max(value for _, value in points) or 1))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):.0f}")

        if len(points) > 1:
            charts[title] = _svg(4.2, 2.1, draw)
    return charts
