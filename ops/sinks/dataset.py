"""A SLAM data set's folder, written back whole: depth, calibration and ground truth go beside the frames."""

import posixpath
import re
from collections.abc import Callable

from ..keys import digest
from ..sources.recording import Recording, Survey
from ..storage import Entry
from .files import FileSink
from .sink import Layout, Order, Output, Publisher, Tally, Writer

_LISTS = re.compile(r"(^|/)(rgb\d?|assoc[^/]*)\.txt$|(^|/)cam\d+/data\.csv$", re.IGNORECASE)


class DatasetSink(FileSink):
    """The sink of a SLAM data set's folder."""

    def __init__(self, recording: Recording, order: Order) -> None:
        super().__init__(recording, order, keep_rejects=True)
        self._renamed: dict[bytes, bytes] = {}

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        outputs, writer = super().prepare(layout)
        renamed = [output for output in outputs if output.name != output.input.name]
        for output in renamed:
            old, new = (posixpath.basename(name).encode() for name in (output.input.name, output.name))
            self._renamed[old.lower()] = new
        if renamed:  # JPEG frames are becoming PNG, so the lists that name them must follow
            names = digest(sorted(self._renamed))
            outputs = [
                output._replace(key=digest(output.key, names), blocks=()) if _LISTS.search(output.name) else output
                for output in outputs
            ]
        outputs += [
            Output(name, digest(data), Entry(name, len(data), "")) for name, data in layout.survey.details.items()
        ]
        return outputs, writer

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        if (data := survey.details.get(output.name)) is None:
            text = (self.recording.root / output.name).read()
            data = re.sub(rb"[^\s,;/\\\"']+", lambda word: self._renamed.get(word[0].lower(), word[0]), text)
        publisher.put(output, data, Tally())
