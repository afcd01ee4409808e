"""Any sequence as a TUM or EuRoC folder: images, their lists, calibration and ground truth."""

import posixpath
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..errors import RecordingError
from ..frame import Frame
from ..keys import digest
from ..sources.datasets.tum import DEPTH_METRES, image_list
from ..sources.poses import associate, carried
from ..sources.recording import Recording, Stream, Survey
from ..sources.selection import choose_trajectory
from ..sources.text import seconds
from .convert import FolderLayout, by_time
from .sink import Layout, Order, Output, Publisher, Tally, Writer

Listing = list[tuple[int, str]]  # times and paths
TextFile = Callable[[Callable[[str], Listing]], Iterable[str]]
"""Makes a file's lines, given a way to list the frames of a stream that were written."""


def _row(values: Iterable[float], separator: str = " ") -> str:
    return separator.join(f"{value:.12g}" for value in values)


class _SlamLayout(FolderLayout):
    """What the TUM and EuRoC layouts share."""

    keep_files = False

    def __init__(self, recording: Recording, order: Order) -> None:
        super().__init__(recording, order)
        self.where = recording.root / recording.name
        self.texts: dict[str, TextFile] = {}
        self.paths: dict[str, str] = {}

    def cameras(self, layout: Layout) -> list[Stream]:
        streams = [layout.survey.streams[name] for name in sorted(layout.chosen)]
        if not (timed := [stream for stream in streams if stream.rig is not None]):
            have = ", ".join(name for name, stream in layout.survey.streams.items() if stream.camera and stream.rig)
            cause = (
                f"no camera is chosen; name one of {have}"
                if have
                else "no camera here has timestamps; use --layout folder"
            )
            raise RecordingError(f"{self.where}: {cause}")
        return timed

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        outputs, writer = super().prepare(layout)
        key = digest(self.order.poses, self.recording.files, [output.key for output in outputs])
        outputs += [Output(posixpath.join(self.folder, name), key, self.recording.files[0]) for name in self.texts]
        return outputs, writer

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        def written(frame: Frame) -> bool:
            tally = tally_of(posixpath.join(self.folder, self.paths[frame.name]))
            return bool(tally.frames or tally.copied)

        def listing(stream: str) -> Listing:
            return sorted(
                (frame.time or 0, self.paths[frame.name]) for frame in survey.frames(stream) if written(frame)
            )

        lines = self.texts[output.name.removeprefix(f"{self.folder}/")](listing)
        publisher.put(output, "".join(f"{line}\n" for line in lines).encode(), Tally())


def _associations(colour: Listing, depth: Listing) -> list[str]:
    pairs = associate([time for time, _ in colour], [time for time, _ in depth])
    return [f"{seconds(colour[a][0])} {colour[a][1]} {seconds(depth[b][0])} {depth[b][1]}" for a, b in pairs]


class TumLayout(_SlamLayout):
    """One camera, its depth times 5000, and the camera's poses."""

    metres = DEPTH_METRES

    def arrange(self, layout: Layout) -> dict[str, str]:
        survey, cameras = layout.survey, self.cameras(layout)
        if len(cameras) > 1:
            choices = ", ".join(camera.name for camera in cameras)
            raise RecordingError(f"{self.where}: a TUM folder holds one camera; choose with --topic from {choices}")
        [camera] = cameras
        self._add_stream(survey, camera, "rgb")
        if depth := survey.depth_of(camera, self.depths(survey)):
            self._add_stream(survey, depth, "depth")
            self.texts["associated.txt"] = lambda listing: _associations(listing(camera.name), listing(depth.name))
        if lens := camera.calibration:
            remark = [f"# {lens.model}"] if lens.model != "radtan" else []
            self.texts["calibration.txt"] = lambda _: [
                _row([lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion]),
                *remark,
            ]
        if truth := choose_trajectory(survey, self.order.poses, self.where):
            if (mount := camera.mounts.get(truth.body)) is None:
                survey.notes.append(
                    f"{self.where}: no tf joins the poses to the camera, so they are written as they are"
                )
            else:
                truth = carried(truth, mount, camera.coordinates)
            rows = zip(truth.times.tolist(), truth.poses, strict=True)
            self.texts["groundtruth.txt"] = lambda _: [
                *("# ground truth trajectory", "# written by Tapetum", "# timestamp tx ty tz qx qy qz qw"),
                *(f"{seconds(time)} {_row(pose)}" for time, pose in rows),
            ]
        return self.paths

    def _add_stream(self, survey: Survey, stream: Stream, folder: str) -> None:
        self.paths |= by_time(survey.frames(stream.name), folder, seconds)
        self.texts[f"{folder}.txt"] = lambda listing: image_list(folder, listing(stream.name))


def _sensor(camera: Stream, mount: np.ndarray | None, size: Sequence[int], rate: float) -> list[str]:
    lines = ["sensor_type: camera", f"rate_hz: {rate:.4g}"]
    lines += [f"resolution: [{_row(size, ', ')}]"] if size else []
    lines += [] if mount is None else ["T_BS:", "  cols: 4", "  rows: 4", f"  data: [{_row(mount.ravel(), ', ')}]"]
    if lens := camera.calibration:
        lines += [
            "camera_model: pinhole",
            f"intrinsics: [{_row([lens.fx, lens.fy, lens.cx, lens.cy], ', ')}]",
            f"distortion_model: {'radial-tangential' if lens.model == 'radtan' else lens.model}",
            f"distortion_coefficients: [{_row(lens.distortion or [0] * 4, ', ')}]",
        ]
    return lines


class EurocLayout(_SlamLayout):
    """Every chosen camera, in order of name, and the body's poses."""

    def arrange(self, layout: Layout) -> dict[str, str]:
        survey, cameras = layout.survey, self.cameras(layout)
        truth = choose_trajectory(survey, self.order.poses, self.where)
        body = truth.body if truth else next(iter(cameras[0].mounts), "")
        for number, camera in enumerate(cameras):
            self._add_camera(survey, camera, f"mav0/cam{number}", camera.mounts.get(body))
        if truth:
            rows = zip(truth.times.tolist(), truth.poses[:, [0, 1, 2, 6, 3, 4, 5]], strict=True)
            self.texts["mav0/state_groundtruth_estimate0/data.csv"] = lambda _: [
                "#timestamp,p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []",
                *(f"{time},{_row(pose, ',')}" for time, pose in rows),
            ]
        return self.paths

    def _add_camera(self, survey: Survey, camera: Stream, folder: str, mount: np.ndarray | None) -> None:
        frames = survey.frames(camera.name)
        self.paths |= by_time(frames, f"{folder}/data", str)
        steps = np.diff([frame.time or 0 for frame in frames])
        rate = 1e9 / step if len(steps) and (step := float(np.median(steps))) > 0 else 0
        self.texts[f"{folder}/sensor.yaml"] = lambda _: _sensor(camera, mount, camera.size or (), rate)
        self.texts[f"{folder}/data.csv"] = lambda listing: [
            "#timestamp [ns],filename",
            *(f"{time},{posixpath.basename(path)}" for time, path in listing(camera.name)),
        ]
