"""Which frames of a sequence are each other's neighbours in time."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection

from ..frame import Frame
from .recording import Survey

MOST = 128  # neighbours each side, whatever the stamps claim


class Timeline:
    """The chosen streams' frames in order of rig and time. A frame's neighbours are a range of that order."""

    def __init__(self, survey: Survey, streams: Collection[str], window: int) -> None:
        groups: dict[tuple[str, int], list[tuple[int, str, int, Frame]]] = defaultdict(list)
        last: dict[str, int] = {}
        resets: Counter[str] = Counter()
        for index, block in enumerate(survey.blocks):
            for frame in block.frames:
                rig = survey.streams[frame.stream].rig
                if frame.stream in streams and rig is not None and frame.time is not None:
                    # After a clock is set back, the same stamps show another moment.
                    resets[frame.stream] += frame.time < last.get(frame.stream, frame.time) - window
                    last[frame.stream] = frame.time
                    groups[rig, resets[frame.stream]].append((frame.time, frame.stream, index, frame))

        self.frames: list[Frame] = []
        self.blocks: list[int] = []  # where each frame is stored
        self.neighbours: dict[str, range] = {}  # by frame name; a frame is its own neighbour
        for group in groups.values():
            group.sort()
            times, first = [time for time, *_ in group], len(self.frames)
            for rank, (time, _, index, frame) in enumerate(group):
                start = bisect_right(times, time - window, max(0, rank - MOST), rank)
                stop = bisect_left(times, time + window, rank, min(len(times), rank + MOST + 1))
                self.neighbours[frame.name] = range(first + start, first + stop)
                self.frames.append(frame)
                self.blocks.append(index)
