"""Robot logs in, and the same kind out."""

import shutil

import numpy as np
import pytest
from mcap.reader import make_reader
from ruamel.yaml import YAML

from tapetum.catalog import queries
from tapetum.flows import darken, enhance
from tapetum.ops.errors import TapetumError
from tapetum.ops.sinks import log as log_sink
from tapetum.ops.sources.logs import mcap_file, sqlite_bag
from tapetum.ops.storage import S3Path
from tests.logs import (
    COMPRESSED,
    IMAGE,
    KINDS,
    START,
    TICK,
    assert_round_trip,
    image,
    pixels_of,
    pose,
    read_log,
    robot,
    survey_of,
    write_log,
)
from tests.pictures import contents, dark, dark_folder, difference, frames, identities, lit
from tests.services import run_tapetum

COLOUR = "/camera/color/image_raw"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sqlite_bag, "_BLOCK", 20_000)
    monkeypatch.setattr(mcap_file, "_LOOSE_BLOCK", 20_000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_log_round_trips_wherever_it_is_cut(kind, tmp_path, tapetum):
    source = write_log(tmp_path / "in", kind, robot())
    out = tmp_path / "out" / source.name
    result = tapetum("enhance", source, out, "--json").json
    assert (result["frames"], result["copied"]) == (frames(12, written=12), 12)
    assert_round_trip(source, out, {COLOUR})
    assert contents(tmp_path / "out").keys() == contents(tmp_path / "in").keys()
    for index, message in enumerate(message for message in read_log(out) if message.topic == COLOUR):
        red, _, blue = message.fields.data.reshape(48, 64, 3).transpose(2, 0, 1)
        assert np.corrcoef((red.astype(int) - blue).ravel(), (lit(index) @ [-1, 0, 1]).ravel())[0, 1] > 0.5
        assert red.mean() > 80

    before = identities(tmp_path / "out")
    assert enhance(source, out).frames.reused == 12
    assert identities(tmp_path / "out") == before
    enhance(source, tmp_path / "cut" / source.name, shard_frames=1)
    assert contents(tmp_path / "cut") == contents(tmp_path / "out")


def test_an_mcap_keeps_its_profile_attachments_and_metadata(tmp_path):
    source = write_log(tmp_path, "mcap-ros1", robot(3))
    enhance(source, tmp_path / "out.mcap", model="clahe")
    seen = []
    for path in (source, tmp_path / "out.mcap"):
        with path.open("rb") as stream:
            reader = make_reader(stream)
            summary = reader.get_summary()
            counts = summary.statistics.channel_message_counts, summary.statistics.message_end_time
            seen.append((reader.get_header(), list(reader.iter_attachments()), list(reader.iter_metadata()), counts))
    assert seen[0] == seen[1]


def split_bag(folder, kind, entries):
    """Two recordings made into one, as the recorder splits them."""
    middle = len(entries) // 2
    halves = [
        write_log(folder / "halves", kind, part, name=f"run_{n}")
        for n, part in enumerate([entries[:middle], entries[middle:]])
    ]
    (bag := folder / "run").mkdir()
    metadata = YAML(typ="safe").load(halves[0] / "metadata.yaml")
    files = [shutil.move(file, bag) for half in halves for file in half.glob("run_*")]
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = [
        file.rpartition("/")[2] for file in map(str, files)
    ]
    YAML(typ="safe").dump(metadata, bag / "metadata.yaml")
    return bag


@pytest.mark.parametrize("kind", ["ros2-sqlite3", "ros2-mcap"])
def test_a_split_bag_is_one_sequence(kind, tmp_path):
    source = split_bag(tmp_path, kind, robot())
    enhance(source, tmp_path / "out")
    enhance(write_log(tmp_path / "whole", kind, robot()), tmp_path / "expected")
    assert_round_trip(source, tmp_path / "out", {COLOUR})
    assert contents(tmp_path / "out").keys() == contents(source).keys()
    assert np.array_equal(pixels_of(tmp_path / "out", COLOUR), pixels_of(tmp_path / "expected", COLOUR))


def test_topics_choose_streams_and_mistakes_list_them(tmp_path, tapetum, refused):
    entries = [*robot(2), image("/rear/image", START + 2 * TICK, dark()[..., 0], "mono8")]
    source, out = write_log(tmp_path, "bag", entries), tmp_path / "out.bag"
    assert tapetum("enhance", source, out, "--topic", "rear/image", "--json").json["copied"] == 4
    assert_round_trip(source, out, {"/rear/image"})
    assert enhance(source, out).frames.written == 3
    assert_round_trip(source, out, {"/rear/image", COLOUR})

    line = refused("enhance", source, out, "--topic", "/front")
    assert f"no camera topic /front; choose from {COLOUR}, /rear/image" in line
    assert "/chatter" in line
    assert "never changed" in refused("enhance", source, out, "--topic", "/camera/depth/image_rect_raw")
    assert "end its name in .bag" in refused("enhance", source, tmp_path / "out.mcap")
    blind = write_log(tmp_path, "bag", [pose("/pose", START, [0, 0, 0, 0, 0, 0, 1])], name="blind")
    assert "no images here (it holds /pose)" in refused("enhance", blind, tmp_path / "blind")


def test_a_bad_frame_is_rejected_alone_and_its_message_kept(tmp_path, tapetum):
    entries = [image("/camera", START + index * TICK, dark(index), "bgr8") for index in range(4)]
    entries[1].fields["data"] = entries[1].fields["data"][:-5]
    entries[2].fields["encoding"] = "nv24"
    source, out = write_log(tmp_path, "bag", entries), tmp_path / "out.bag"
    for written in (2, 0):
        result = tapetum("enhance", source, out, "--json", code=3)
        assert result.json["frames"] == frames(4, written=written, reused=2 - written, rejected=2)
        assert "run.bag:/camera/000001: the payload is" in result.err
        assert "'nv24' is not supported" in result.err
    assert [old == new for old, new in zip(read_log(source), read_log(out), strict=True)] == [False, True, True, False]


def test_a_folder_of_many_kinds_with_one_unreadable(tmp_path, tapetum):
    source = tmp_path / "in"
    logs = [write_log(source / "monday", "bag", robot(2)), write_log(source / "tuesday", "ros2-mcap", robot(3))]
    dark_folder(source / "stills", 2)
    (source / "junk.bag").write_bytes(b"not a bag")
    result = tapetum("enhance", source, tmp_path / "out", "--json", code=3)
    assert result.json["frames"] == frames(7, written=7)
    assert "junk.bag: not a ROS 1 bag" in result.err
    for log in logs:
        assert_round_trip(log, tmp_path / "out" / log.relative_to(source), {COLOUR})
    write_log(source, "mcap-lz4", robot(1), name="late")
    assert tapetum("enhance", source, tmp_path / "out", "--json", code=3).json["frames"] == frames(8, 1, reused=7)


def test_finished_parts_are_reused_after_a_crash(tmp_path, monkeypatch):
    source = write_log(tmp_path, "bag", robot())
    for model in ("compact", "clahe"):  # the second leaves parts that will never be wanted
        with monkeypatch.context() as patch, pytest.raises(TapetumError, match="ZeroDivisionError"):
            patch.setattr(log_sink, "join", lambda *_: 1 / 0)
            enhance(source, tmp_path / "out", model=model, shard_frames=4)
        if model == "compact":
            min((tmp_path / "out").glob(".tapetum-parts/*/*")).unlink()
    result = enhance(source, tmp_path / "out", shard_frames=4)
    assert 0 < result.frames.written < result.frames.reused
    enhance(source, tmp_path / "expected")
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["run.bag"]


def test_one_log_is_spread_over_ray_workers(tmp_path):
    source = write_log(tmp_path, "bag-lz4", robot(160, height=240, width=320))
    run_tapetum("enhance", source, tmp_path / "ray.bag", "--executor", "ray")
    workers = queries.show("latest")["workers"]
    assert len(workers) > 1
    assert all(worker["shards"] for worker in workers)
    enhance(source, tmp_path / "local.bag")
    assert (tmp_path / "ray.bag").read_bytes() == (tmp_path / "local.bag").read_bytes()


@pytest.mark.parametrize("kind", ["bag", "mcap-lz4", "ros2-sqlite3"])
def test_a_log_on_s3_is_read_little_more_than_twice(kind, s3, tmp_path, monkeypatch):
    source = write_log(tmp_path / "in", kind, robot(400))
    for name, data in contents(tmp_path / "in").items():
        (s3 / "in" / name).write(data)
    read, fetched = S3Path.read, []

    def counted(self, *span):
        data = read(self, *span)
        fetched.append(len(data) if "/in/" in self.key else 0)
        return data

    monkeypatch.setattr(S3Path, "read", counted)
    enhance(s3 / "in", s3 / "out", model="clahe")
    assert 2 <= sum(fetched) / sum(map(len, contents(tmp_path / "in").values())) <= 2.2
    fetched.clear()
    assert enhance(s3 / "in", s3 / "out", model="clahe").frames.reused == 400
    assert not any(fetched)
    enhance(source.parent, tmp_path / "out", model="clahe")
    assert contents(s3 / "out") == contents(tmp_path / "out")


def test_darkening_is_seeded_and_follows_the_sensor_model(tmp_path, tapetum, refused):
    white = np.full((200, 200), 255, np.uint8)
    source = write_log(tmp_path, "bag", [image("/camera", START + index * TICK, white, "mono8") for index in range(3)])
    tapetum("darken", source, tmp_path / "a.bag", "--exposure", "1/100")
    darken(source, tmp_path / "b.bag", exposure=0.01, shard_frames=1)
    darken(source, tmp_path / "c.bag", exposure="1/100", seed=1)
    first, same, other = (np.array(pixels_of(tmp_path / f"{name}.bag", "/camera")) for name in "abc")
    assert np.array_equal(first, same)
    assert min(difference(first, other).mean(), difference(first[0], first[1]).mean()) > 1
    electrons = (first / 255) ** 2.2 * 4000
    assert (electrons.mean(), electrons.var()) == pytest.approx((40, 40 + 2**2), rel=0.03)
    for exposure in ("300", "0", "1/0", "dark", "1e999999999"):
        assert "such as 1/300" in refused("darken", source, tmp_path / "d.bag", "--exposure", exposure)


@pytest.mark.parametrize("name", ["raw.bag", "compressed.bag", "compressedDepth.bag", "tiny_svo.bag", "tiny.mcap"])
def test_real_logs_round_trip(name, real_data, tmp_path):
    source, dim, out = real_data / "logs" / name, tmp_path / "dim" / name, tmp_path / "out" / name
    cameras = {m.topic for m in read_log(source) if m.kind in (IMAGE, COMPRESSED) and "depth" not in m.topic}
    assert {stream.name for stream in survey_of(source).streams.values() if stream.camera} == cameras
    darken(source, dim, exposure="1/100")
    assert enhance(dim, out).status == "done"
    assert_round_trip(source, dim, cameras)
    assert_round_trip(dim, out, cameras)
