"""Any sequence as the one folder that every engine reads: links where the files will do, else PNGs."""

import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..codecs import png
from ..errors import BadFrameError
from ..frame import Frame
from ..sensor.levels import white_level
from ..sensor.stream import ClueReader, spread_blocks
from ..sinks.convert import depth_as_integers
from ..sources.datasets.tum import DEPTH_METRES, image_list
from ..sources.folder import FileReader
from ..sources.poses import associate
from ..sources.recording import Packet, Survey
from ..sources.text import seconds
from ..storage import LocalPath
from ..threads import Threads
from .rig import Rig, View


@dataclass(frozen=True)
class Staged:
    """`rgb/` and `depth/` or `right/` hold <nanoseconds>.png; the lists are TUM's, and EuRoC's times.txt."""

    folder: Path
    rig: Rig
    times: np.ndarray  # seconds

    @property
    def rate(self) -> float:
        return float(1 / np.median(np.diff(self.times)))


def pair_frames(survey: Survey, rig: Rig) -> list[tuple[Frame, Frame | None]]:
    """The camera's frames in order of time, each with its partner; those without one are left out."""
    absent = {block.frames[0].name for block in survey.blocks if block.frames and not block.file.version}

    def ordered(view: View) -> list[Frame]:
        frames = (f for f in survey.frames(view.stream) if f.name not in absent and f.name not in survey.flawed)
        return [frame for _, frame in sorted({frame.time or 0: frame for frame in frames}.items())]

    firsts = ordered(rig.camera)
    if rig.partner is None:
        return [(frame, None) for frame in firsts]
    partners = ordered(rig.partner)
    pairs = associate([frame.time or 0 for frame in firsts], [frame.time or 0 for frame in partners])
    return [(firsts[one], partners[other]) for one, other in pairs]


def _place(survey: Survey, rig: Rig, paths: dict[str, Path], threads: Threads, *, links: bool) -> None:
    reader, views = survey.reader, {view.stream: view for view in (rig.camera, rig.partner) if view}
    blocks = [block for block in survey.blocks if any(frame.name in paths for frame in block.frames)]
    as_they_are = not rig.deep and all(
        view.turn is None and (survey.streams[name].camera or survey.streams[name].metres == DEPTH_METRES)
        for name, view in views.items()
    )
    if as_they_are and isinstance(reader, FileReader) and isinstance(reader.root, LocalPath):
        for block in blocks:  # OpenCV goes by a file's content, so a JPEG may stand behind a .png
            (os.symlink if links else shutil.copyfile)(reader.root.path / block.file.name, paths[block.file.name])
        return
    maps = {name: view.maps(rig.lens, rig.size) for name, view in views.items()}
    clues = ClueReader(reader, spread_blocks(survey, views))

    def write(packet: Packet) -> None:
        if packet.frame is None or packet.frame.name not in paths:
            return
        stream = survey.streams[packet.frame.stream]
        try:
            pixels = (picture := reader.decode(packet)).pixels
        except BadFrameError:
            return
        if not stream.camera:
            pixels = depth_as_integers(pixels, stream.metres, DEPTH_METRES)
        elif pixels.itemsize > 1:
            pixels = cv2.convertScaleAbs(pixels, alpha=255 / white_level(picture, partial(clues, stream.name)))
        if resampling := maps[stream.name]:
            pixels = cv2.remap(pixels, *resampling, cv2.INTER_LINEAR if stream.camera else cv2.INTER_NEAREST)
        paths[packet.frame.name].write_bytes(png.write(pixels))

    list(threads.compute(write, reader.read(blocks, threads)))


def stage(survey: Survey, rig: Rig, folder: Path, threads: Threads, *, links: bool = True) -> Staged:
    pairs, other = pair_frames(survey, rig), "depth" if rig.sensor == "rgbd" else "right"
    paths = {first.name: folder / f"rgb/{first.time}.png" for first, _ in pairs}
    paths |= {second.name: folder / f"{other}/{first.time}.png" for first, second in pairs if second}
    for parent in {path.parent for path in paths.values()}:
        parent.mkdir(parents=True)
    _place(survey, rig, paths, threads, links=links)

    times = [pair[0].time or 0 for pair in pairs if all(paths[frame.name].exists() for frame in pair if frame)]
    lens = rig.lens
    texts = {
        "times.txt": map(str, times),
        "rgb.txt": image_list("rgb", ((time, f"rgb/{time}.png") for time in times)),
        "calibration.txt": [" ".join(map(str, (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion)))],
    }
    if rig.partner:
        texts[f"{other}.txt"] = image_list(other, ((time, f"{other}/{time}.png") for time in times))
        texts["associations.txt"] = (f"{seconds(t)} rgb/{t}.png {seconds(t)} {other}/{t}.png" for t in times)
    for name, lines in texts.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    return Staged(folder, rig, np.array(times) / 1e9)
