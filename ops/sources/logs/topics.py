"""Making sense of a log's messages: which are frames, of what streams, with what calibration."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...codecs.ros import COMPRESSED_IMAGE, IMAGE, RosMessage, check_image, stamp
from ...errors import BadFrameError
from ...frame import Frame
from ..geometry import Calibration
from ..naming import is_measurement, rig_of
from ..recording import Stream, Survey
from .container import Channel, Message

if TYPE_CHECKING:
    from .motion import Motion

_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_READABLE = ("ros1", "cdr")


def holds_images(channel: Channel) -> bool:
    return channel.kind in (IMAGE, COMPRESSED_IMAGE) and channel.serialisation in _READABLE


def parse(channel: Channel, data: bytes | memoryview) -> RosMessage:
    return RosMessage(data, channel.kind, ros1=channel.serialisation == "ros1")


def _calibration(info: Any, *, rectified: bool) -> Calibration | None:
    """ROS 1 spells the fields in capitals."""
    k, p, d = (getattr(info, name if hasattr(info, name) else name.upper()).tolist() for name in "kpd")
    if rectified and p[0]:
        return Calibration(p[0], p[5], p[2], p[6], baseline=abs(p[3] / p[0]))
    model = "equidistant" if info.distortion_model in ("equidistant", "fisheye") else "radtan"
    baseline = abs(p[3] / p[0]) if p[0] and not any(d) else 0
    return Calibration(k[0], k[4], k[2], k[5], tuple(d) if any(d) else (), model, baseline) if k[0] else None


class Topics:
    """Fills in a survey, message by message."""

    def __init__(self, survey: Survey, *, poses: bool) -> None:
        self._survey = survey
        self._counts: Counter[str] = Counter()
        self._infos: dict[str, Any] = {}  # by namespace
        self._motion: Motion | None = None
        self._moving: set[str] = set()
        if poses:
            from . import motion

            self._motion, self._moving = motion.Motion(), motion.KINDS

    def add(self, channel: Channel, message: Message) -> Frame | None:
        self._counts[channel.topic] += 1
        if holds_images(channel):
            return self._frame(channel, message)
        if channel.serialisation in _READABLE and (channel.kind == _CAMERA_INFO or channel.kind in self._moving):
            namespace = channel.topic.rpartition("/")[0].removesuffix("/info")
            with suppress(BadFrameError):
                if self._motion and channel.kind in self._moving:
                    self._motion.add(channel.topic, parse(channel, message.data).fields, message.time)
                elif namespace not in self._infos:
                    self._infos[namespace] = parse(channel, message.data).fields
        return None

    def _frame(self, channel: Channel, message: Message) -> Frame:
        topic, streams, time = channel.topic, self._survey.streams, 0
        name = f"{topic}/{self._counts[topic] - 1:06}"
        if topic not in streams:
            streams[topic] = Stream(topic, not is_measurement(topic), rig_of(topic))
        stream = streams[topic]
        try:
            image = parse(channel, message.data)
            time, coordinates = stamp(image.fields.header), image.fields.header.frame_id.strip("/")
            if not stream.forms or (stream.camera and image.is_depth):
                streams[topic] = replace(stream, camera=stream.camera and not image.is_depth, coordinates=coordinates)
            stream.forms[image.encoding, getattr(image.fields, "width", 0), getattr(image.fields, "height", 0)] += 1
            if channel.kind == IMAGE:
                check_image(image.fields)
        except BadFrameError as error:
            self._survey.flawed[name] = str(error)
        return Frame(name, topic, time or message.time, message.time)  # some drivers leave the stamp at zero

    def finish(self, channels: set[Channel]) -> None:
        survey, mounts = self._survey, {}
        others = {channel.topic for channel in channels} - survey.streams.keys()
        survey.other_topics = {topic: self._counts[topic] for topic in sorted(others)}
        if self._motion:
            survey.trajectories, mounts = self._motion.resolve({s.coordinates for s in survey.streams.values()})
        for topic, stream in survey.streams.items():
            namespace = max((name for name in self._infos if topic.startswith(f"{name}/")), key=len, default=None)
            info = None if namespace is None else self._infos[namespace]
            calibration = info and _calibration(info, rectified="rect" in topic)
            survey.streams[topic] = replace(stream, calibration=calibration, mounts=mounts.get(stream.coordinates, {}))
