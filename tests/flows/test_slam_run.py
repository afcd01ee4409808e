import json
import os

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tapetum.catalog import queries
from tapetum.flows import enhance, slam_run
from tapetum.ops.room import LENS, RATE, Room, camera_pose
from tapetum.ops.slam import process
from tapetum.ops.sources.poses import from_matrices, to_matrices
from tapetum.ops.storage import locate
from tests import datasets, logs
from tests.pictures import dark_folder, load, save
from tests.services import TAPETUM, marked, started, wait_for
from tests.slam import small_sequence, stand_in


@pytest.fixture(scope="module")
def room():
    return Room()


@pytest.fixture
def sequence(tmp_path):
    return small_sequence(tmp_path / "seq; echo $HOME")


@pytest.fixture
def order(tmp_path):
    return lambda *orders: (tmp_path / "orders.json").write_text(json.dumps(orders))


@pytest.fixture
def command(tmp_path, sequence, order):
    order({})
    return [str(stand_in(tmp_path / "my slam", sequence, tmp_path / "orders.json")), "{sequence}", "{output}"]


def test_orbslam3_tracks_rgbd_from_a_bag_and_counts_a_second_map(room, tmp_path, tapetum, store):
    entries = [logs.camera_info("/camera/camera_info", logs.START)]
    entries[0].fields.update(k=LENS.matrix().ravel(), d=np.zeros(5))
    for index in range(40):
        time, pose = logs.START + index * 10**9 // RATE, camera_pose(index / RATE)
        colour, depth = room.render(pose)
        entries += [
            logs.pose("/truth", time, pose),
            logs.image("/camera/image_raw", time, colour * np.uint8(index not in (5, 6, 7)), "bgr8"),
            logs.image("/camera/depth", time, depth, "32FC1"),
        ]
    bag = logs.write_log(tmp_path, "bag", entries)
    result = tapetum("slam", "run", bag, "--variants", "raw", "--repeats", 1, "--json").json
    [trial] = result["trials"]
    assert (result["engine"], result["build"].startswith("pyorbslam3 0.1.1")) == ("orbslam3", True)
    assert (trial["sensor"], trial["ending"], trial["maps"]) == ("rgbd", "lost", 2)
    assert 0.7 < result["variants"]["raw"]["coverage"] <= 0.8
    assert result["variants"]["raw"]["ate_rmse_m"] < 0.03
    assert "New Map created" in (store / trial["files"] / "engine.log").read_text()
    assert load(result["plots"][0]).std() > 0


def stereo_room(room, folder, count=45):
    """EuRoC's layout. The cameras toe in and sit off the body's origin, so both must be undone."""
    mounts = np.tile(np.eye(4), (2, 1, 1))
    mounts[:, :3, :3] = Rotation.from_euler("y", [[0.02], [-0.02]]).as_matrix()
    mounts[:, :3, 3] = [[-0.06, -0.2, 0.1], [0.06, -0.2, 0.1]]
    stamps, body = (
        [10**12 + index * 10**9 // RATE for index in range(count)],
        np.array([camera_pose(n / RATE) for n in range(count)]),
    )
    for camera, mount in enumerate(mounts):
        sensor = folder / f"mav0/cam{camera}"
        for stamp, pose in zip(stamps, from_matrices(to_matrices(body) @ mount), strict=True):
            save(sensor / f"data/{stamp}.png", room.render(pose)[0][..., 1])
        datasets.write(sensor / "data.csv", [f"{stamp},{stamp}.png" for stamp in stamps])
        datasets.write(
            sensor / "sensor.yaml",
            [f"T_BS: {{data: {mount.ravel().tolist()}}}", f"intrinsics: {[LENS.fx, LENS.fy, LENS.cx, LENS.cy]}"],
        )
    rows = (
        f"{stamp},{','.join(map(str, pose[[0, 1, 2, 6, 3, 4, 5]]))}" for stamp, pose in zip(stamps, body, strict=True)
    )
    datasets.write(folder / "mav0/state_groundtruth_estimate0/data.csv", rows)
    return folder


def test_orbslam3_tracks_stereo_and_mono_and_takes_parameters(room, tmp_path):
    sequence = stereo_room(room, tmp_path / "room")
    [stereo] = slam_run(sequence, variants="raw", repeats=1).trials
    assert (stereo["sensor"], stereo["ending"], stereo["ate_rmse_m"] < 0.03) == ("stereo", "tracked", True)
    [mono] = slam_run(sequence, variants="raw", repeats=1, sensor="mono").trials
    assert (mono["coverage"] > 0.5, mono["ate_rmse_m"] < 0.05, mono["scale"] != 1) == (True, True, True)
    [blind] = slam_run(sequence, variants="raw", repeats=1, parameters={"iniThFAST": 250, "minthfast": 250}).trials
    assert (blind["ending"], blind["coverage"]) == ("never initialised", 0)


@pytest.mark.parametrize(
    ("orders", "sensor", "ending", "coverage"),
    [
        ({}, "rgbd", "tracked", 1),
        ({"every": 8}, "mono", "lost", 32 / 39),
        ({"share": 0.25}, "rgbd", "lost", 0.25),
        ({"save": False, "say": "median tracking time: 0.01", "crash": True}, "rgbd", "never initialised", 0),
        ({"share": 0}, "mono", "never initialised", 0),
        ({"share": 0, "say": "Track lost soon after initialisation"}, "mono", "lost", 0),
        ({"save": False, "crash": True, "child": True}, "rgbd", "crashed", 0),
        ({"hang": True, "child": True}, "rgbd", "hung after saving", 1),
        ({"crash": True}, "rgbd", "crashed after saving", 1),
        ({"save": False, "hang": True, "child": True}, "rgbd", "timed out", 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_orbslam2s_endings_are_told_apart_and_leave_nothing(
    orders, sensor, ending, coverage, sequence, order, tmp_path, monkeypatch
):
    for program in ("RGB-D/rgbd_tum", "Monocular/mono_tum"):
        stand_in(tmp_path / "ORB_SLAM2/Examples" / program, sequence, tmp_path / "orders.json")
    monkeypatch.setenv("TAPETUM_ORBSLAM2", str(tmp_path / "ORB_SLAM2"))
    monkeypatch.setenv("MARK", str(tmp_path))
    monkeypatch.setattr(process, "GRACE", 0.2)
    order(orders, {})
    result = slam_run(sequence, variants="raw", repeats=2, sensor=sensor, timeout=3, workers=1)
    assert [trial["ending"] for trial in result.trials] == [ending, "tracked"]
    assert (result.engine, result.trials[0]["coverage"]) == ("orbslam2", pytest.approx(coverage))
    wait_for(lambda: not marked(tmp_path), seconds=5)


def test_killing_the_driver_takes_the_engine_with_it(sequence, command, order, tmp_path):
    order({"hang": True})
    line = " ".join(f"'{word}'" for word in command)
    arguments = ("slam", "run", sequence, "--variants", "raw", "--command", line)
    with started(*TAPETUM, *arguments, env=os.environ | {"MARK": str(tmp_path)}) as driver:
        wait_for(lambda: len(marked(tmp_path)) >= 3)
        driver.kill()
        wait_for(lambda: not marked(tmp_path), seconds=10)


def test_enhanced_data_in_the_catalog_is_reused_while_it_is_whole(sequence, command, tmp_path, store):
    enhance(sequence, mine := tmp_path / "mine", model="clahe")
    [trial] = slam_run(sequence, variants="clahe", repeats=1, command=command).trials
    assert trial["input"] == str(mine)
    (mine / "rgb/1000.000000.png").unlink()
    for _ in range(2):
        [trial] = slam_run(sequence, variants="clahe", repeats=1, command=command).trials
        assert locate(trial["input"]).relative_to(locate(store))
    assert not (mine / "rgb/1000.000000.png").exists()
    assert [run["command"] for run in queries.ls()["runs"]].count("enhance") == 2


def test_the_table_calls_a_fine_error_on_little_coverage_a_failure(sequence, command, order, tapetum):
    order({"share": 0.1, "error": 1e-4}, {"error": 0.02})
    (sequence.parent / "bare").symlink_to(small_sequence(sequence.parent / "no truth"))
    (sequence.parent / "bare/groundtruth.txt").unlink()
    line = " ".join(f"'{word}'" for word in command)
    arguments = (sequence, sequence.parent / "bare", "--command", line, "--repeats", 1, "--workers", 1)
    rows = tapetum("slam", "run", *arguments).out.splitlines()
    assert all(word in rows[1] for word in ("raw", "Fail", "10%", "1 lost"))
    assert float(rows[2].partition("enhanced")[2].split()[0]) == pytest.approx(2, abs=0.1)
    assert rows[4].split()[2:5] == ["enhanced", "-", "100%"]
    assert len(queries.show("latest")["trials"]) == 4


def test_mistakes_are_one_line(sequence, tmp_path, refused, monkeypatch):
    run = ("slam", "run", sequence, "--variants", "raw")
    assert "the nearest is ORBextractor.iniThFAST" in refused(*run, "--set", "iniFAST=7")
    assert "no stereo partner" in refused(*run, "--sensor", "stereo")
    assert "no such model" in refused("slam", "run", sequence, "--variants", "raw,brighter")
    assert "timestamps" in refused("slam", "run", dark_folder(tmp_path / "stills", 2))
    assert "{output}" in refused(*run, "--command", "true")
    assert "without writing" in refused(*run, "--command", "true {output}", code=1)
    assert "no such program" in refused(*run, "--command", "no-such-slam {output}", code=1)
    assert "not an ORB vocabulary" in refused(*run, "--vocabulary", sequence / "rgb.txt", code=1)
    assert "TAPETUM_ORBSLAM2" in refused(*run, "--engine", "ORB_SLAM2", code=1)
    monkeypatch.setenv("TAPETUM_ORBSLAM2", str(tmp_path))
    assert "no program rgbd_tum" in refused(*run, code=1)
    (sequence / "calibration.txt").unlink()
    assert "--calibration FX FY CX CY" in refused(*run)
