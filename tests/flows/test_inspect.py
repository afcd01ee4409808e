import pytest

from tapetum.flows import inspect
from tests import datasets
from tests.logs import START, TICK, camera_info, image, robot, write_log
from tests.pictures import dark, lit


def test_clocks_brightness_calibration_and_damage(tmp_path, tapetum):
    ticks = [0, 1, 2, 3, 8, 9, 7, 8, 9, 9, 10, 11]
    entries = [camera_info("/right/camera_info", START, baseline=0.12)] + [
        image("/right/image_rect", START + tick * TICK, (lit if n < 3 else dark)(n), "bgr8", lag=(20 + n - tick) * TICK)
        for n, tick in enumerate(ticks)
    ]
    entries[-1].fields["data"] = entries[-1].fields["data"][:5]
    source = write_log(tmp_path, "mcap-lz4", entries)
    source.write_bytes(source.read_bytes()[:-10])

    [recording] = tapetum("inspect", source, "--json").json["recordings"]
    [stream] = recording["streams"]
    assert (stream["frames"], stream["encodings"], stream["sizes"]) == (12, ["bgr8"], [[64, 48]])
    expected = {"rate_hz": 10, "gaps": 1, "longest_gap_s": 0.5, "reversals": 1, "repeats": 1, "skew_s": 2, "drift_s": 0}
    assert {name: stream["clock"][name] for name in expected} == pytest.approx(expected, abs=0.11)
    assert stream["brightness"]["dark_share"] == pytest.approx(8 / 11)
    assert (stream["calibration"]["fx"], stream["calibration"]["baseline"]) == (40, 0.12)
    assert list(stream["bad_frames"]) == ["/right/image_rect/000011"]
    assert (recording["other_topics"], len(recording["damage"])) == ({"/right/camera_info": 1}, 1)
    text = tapetum("inspect", source).out
    assert all(words in text for words in ("10.0 Hz", "1 reversals", "baseline 0.12 m", "cut short", "payload"))


def test_a_folder_of_many_kinds(tmp_path):
    datasets.euroc(tmp_path / "a")
    datasets.kitti(tmp_path / "b")
    write_log(tmp_path, "ros2-old", robot(3))
    (tmp_path / "junk.mcap").write_text("junk")
    found = {recording.kind: recording for recording in inspect(tmp_path).recordings}
    assert [stream.sizes for stream in found["euroc"].streams] == [[(64, 48)]] * 2
    assert found["kitti"].trajectories[0].metres == 5
    assert [stream.camera for stream in found["ros2"].streams] == [True, False]
    assert "not an MCAP file" in found["mcap"].damage[0]


@pytest.mark.parametrize(
    ("name", "path", "poses"), [("nav2_turtlebot.mcap", "/odom", 2639), ("tiny_svo.bag", "/Rig", 42)]
)
def test_real_poses(real_data, name, path, poses):
    [recording] = inspect(real_data / "logs" / name).recordings
    assert {trajectory.name: trajectory.poses for trajectory in recording.trajectories}[path] == poses
