"""Robot logs, written and read by rosbags and mcap, so that Tapetum is checked against other code."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

import numpy as np
from mcap.reader import make_reader
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tapetum.ops.sources import open_source
from tapetum.ops.storage import locate
from tapetum.ops.threads import Threads
from tests.pictures import dark

START, TICK = 1_700_000_000_123_456_789, 100_000_000
IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
TYPES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}
TYPES[True].register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
KINDS = [
    *("bag", "bag-bz2", "bag-lz4"),
    *("mcap-ros1", "mcap-lz4", "mcap-none", "mcap-unchunked"),
    *("ros2-sqlite3", "ros2-old", "ros2-mcap", "ros2-message-zstd", "ros2-file-zstd"),
]


class Entry(NamedTuple):
    """A message to write: `fields` are nested dicts."""

    topic: str
    time: int
    kind: str
    fields: dict


def header(time, frame="camera"):
    return {"seq": 7, "stamp": {"sec": time // 10**9, "nanosec": time % 10**9}, "frame_id": frame}


def image(topic, time, array, encoding, *, padding=0, big_endian=False, frame="camera", lag=5_000_000):
    rows = array.astype(array.dtype.newbyteorder(">" if big_endian else "<")).reshape(len(array), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB)
    size = {"height": array.shape[0], "width": array.shape[1], "step": rows.shape[1], "is_bigendian": int(big_endian)}
    return Entry(
        topic, time + lag, IMAGE, {"header": header(time, frame), "encoding": encoding, "data": rows.ravel(), **size}
    )


def compressed(topic, time, data, words):
    return Entry(
        topic, time, COMPRESSED, {"header": header(time), "format": words, "data": np.frombuffer(data, np.uint8)}
    )


def camera_info(topic, time, baseline=0.0):
    k, p = (
        np.array([50.0, 0, 32, 0, 51, 24, 0, 0, 1]),
        np.array([40.0, 0, 30, -40 * baseline, 0, 41, 20, 0, 0, 0, 1, 0]),
    )
    roi = dict.fromkeys(("x_offset", "y_offset", "height", "width", "do_rectify"), 0)
    matrices = {"k": k, "p": p, "r": np.eye(3).ravel(), "d": np.array([0.1, -0.2, 0, 0, 0])}
    fields = {"header": header(time), "height": 48, "width": 64, "distortion_model": "plumb_bob", "roi": roi}
    return Entry(topic, time, "sensor_msgs/msg/CameraInfo", fields | matrices | {"binning_x": 0, "binning_y": 0})


def _place(values):
    return dict(zip("xyz", values[:3], strict=True)), dict(zip("xyzw", values[3:], strict=True))


def pose(topic, time, values):
    place = dict(zip(("position", "orientation"), _place(values), strict=True))
    return Entry(topic, time, "geometry_msgs/msg/PoseStamped", {"header": header(time, "map"), "pose": place})


def transform(topic, time, parent, child, values):
    place = dict(zip(("translation", "rotation"), _place(values), strict=True))
    link = {"header": header(time, parent), "child_frame_id": child, "transform": place}
    return Entry(topic, time, "tf2_msgs/msg/TFMessage", {"transforms": [link]})


def robot(count=12, **size):
    """A colour camera with depth, calibration and poses, and a topic that Tapetum knows nothing of."""
    entries = []
    for index in range(count):
        time, frame = START + index * TICK, dark(index, **size)
        entries += [
            camera_info("/camera/color/camera_info", time),
            pose("/pose", time, [index / 10, 0, 0, 0, 0, 0, 1]),
            image("/camera/color/image_raw", time, frame[..., ::-1], "rgb8"),
            image("/camera/depth/image_rect_raw", time, np.full(frame.shape[:2], 1000 + index, np.uint16), "mono16"),
            Entry("/chatter", time + 6_000_000, "std_msgs/msg/String", {"data": f"hello {index}"}),
        ]
    return entries


def _build(store, kind, fields):
    values = {}
    for name, (_, detail) in store.fielddefs[kind][1]:
        value = fields[name.lower()]
        if isinstance(value, dict):
            value = _build(store, detail, value)
        elif isinstance(value, list):
            value = [_build(store, detail[0][1], item) for item in value]
        values[name] = value
    return store.types[kind](**values)


def serialised(entry, ros1):
    store = TYPES[ros1]
    return bytes(
        (store.serialize_ros1 if ros1 else store.serialize_cdr)(_build(store, entry.kind, entry.fields), entry.kind)
    )


def _write_through(writer, entries, ros1, **details):
    with writer:
        connections = {}
        for entry in entries:
            if entry.topic not in connections:
                connections[entry.topic] = writer.add_connection(
                    entry.topic, entry.kind, typestore=TYPES[ros1], **details
                )
            writer.write(connections[entry.topic], entry.time, serialised(entry, ros1))


def _write_mcap(path, entries, variant, chunk):
    ros1 = variant == "ros1"
    compression = {"lz4": CompressionType.LZ4, "ros1": CompressionType.ZSTD}.get(variant, CompressionType.NONE)
    writer = McapWriter(str(path), chunk, compression, use_chunking=variant != "unchunked")
    writer.start("ros1" if ros1 else "ros2")
    writer.add_metadata("robot", {"name": "spot"})
    channels = {}
    for sequence, entry in enumerate(entries):
        if entry.topic not in channels:
            text = TYPES[ros1].generate_msgdef(entry.kind, ros_version=1 if ros1 else 2)[0].encode()
            name = entry.kind.replace("/msg", "") if ros1 else entry.kind
            schema = writer.register_schema(name, "ros1msg" if ros1 else "ros2msg", text)
            channels[entry.topic] = writer.register_channel(entry.topic, "ros1" if ros1 else "cdr", schema, {"a": "b"})
        writer.add_message(channels[entry.topic], entry.time, serialised(entry, ros1), entry.time - 3, sequence)
    writer.add_attachment(1, 2, "notes.txt", "text/plain", b"night run")
    writer.finish()


def write_log(folder, kind, entries, *, name="run", chunk=20_000):
    """Returns the log's file, or its folder if it is a ROS 2 bag."""
    folder.mkdir(parents=True, exist_ok=True)
    family, _, variant = kind.partition("-")
    path = folder / (name if family == "ros2" else f"{name}.{family}")
    if family == "bag":
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = chunk
        if variant:
            writer.set_compression(rosbag1.Writer.CompressionFormat[variant.upper()])
        _write_through(writer, entries, True, callerid="/driver", latching=1)
    elif family == "mcap":
        _write_mcap(path, entries, variant, chunk)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if variant == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if variant.endswith("zstd"):
            writer.set_compression(rosbag2.CompressionMode[variant[:-5].upper()], rosbag2.CompressionFormat.ZSTD)
        _write_through(writer, entries, False)
        if variant == "old":  # before Iron, bags held no definitions
            with closing(sqlite3.connect(path / f"{name}.db3")) as database:
                database.executescript("DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata; VACUUM")
    return path


class Read(NamedTuple):
    topic: str
    time: int
    details: tuple  # of the connection and the record
    data: bytes
    kind: str
    ros1: bool

    @property
    def fields(self):
        store = TYPES[self.ros1]
        return (store.deserialize_ros1 if self.ros1 else store.deserialize_cdr)(self.data, self.kind)


def read_log(path):
    if path.suffix == ".mcap":
        with path.open("rb") as stream:
            found = make_reader(stream, validate_crcs=True).iter_messages(log_time_order=False)
            return [
                Read(
                    *(c.topic, m.log_time, (s, c, m.publish_time, m.sequence), m.data),
                    *(s.name if "/msg/" in s.name else s.name.replace("/", "/msg/"), c.message_encoding == "ros1"),
                )
                for s, c, m in found
            ]
    with (rosbag1.Reader if path.suffix == ".bag" else rosbag2.Reader)(path) as reader:
        return [
            Read(c.topic, time, c[:7], bytes(data), c.msgtype, path.suffix == ".bag")
            for c, time, data in reader.messages()
        ]


def assert_round_trip(source, output, changed):
    """Everything is as it was, but the pixels of the `changed` topics."""
    before, after = read_log(source), read_log(output)
    assert [message[:3] for message in before] == [message[:3] for message in after]
    for old, new in zip(before, after, strict=True):
        if old.topic in changed:
            assert old.data != new.data
            assert old.fields.header == new.fields.header
        else:
            assert old.data == new.data


def survey_of(path, **options):
    [recording] = open_source(locate(path)).recordings
    with Threads(2) as threads:
        return recording.survey(threads, **options)


def pixels_of(path, stream):
    """A stream's frames as Tapetum decodes them."""
    survey = survey_of(path)
    with Threads(2) as threads:
        return [survey.reader.decode(packet).pixels for packet in survey.sample([stream], 10**9, threads)]
