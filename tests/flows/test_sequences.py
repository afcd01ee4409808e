"""SLAM folders written back, layouts converted, and exposure over time."""

import tarfile

import cv2
import numpy as np
import pytest

from tapetum.flows import darken, enhance
from tapetum.ops.enhance.darken import darken as expose
from tapetum.ops.sinks import tar
from tapetum.ops.sources.geometry import Calibration
from tapetum.tasks import shard
from tests import datasets
from tests.datasets import SECONDS
from tests.logs import START, TICK, image, pixels_of, robot, survey_of, transform, write_log
from tests.pictures import contents, dark, dark_folder, decoded, difference, frames, lit, load, save


def assert_folder_round_trip(source, out, cameras):
    before, after = contents(source), contents(out)
    assert before.keys() == after.keys()
    for name, data in before.items():
        if name.endswith((".png", ".jpg")) and any(camera in name for camera in cameras):
            assert decoded(after[name]).shape == decoded(data).shape
            assert decoded(after[name]).mean() > 3 * decoded(data).mean()
        else:
            assert after[name] == data


@pytest.mark.parametrize(("kind", "count"), [("tum", 6), ("eth3d", 12), ("euroc", 12), ("kitti", 12)])
def test_a_slam_folder_is_written_back_whole(kind, count, tmp_path):
    source = getattr(datasets, kind)(tmp_path / "in")
    assert enhance(source, tmp_path / "out").frames.written == count
    assert_folder_round_trip(source, tmp_path / "out", ["rgb", "cam", "image_"])
    enhance(source, tmp_path / "cut", shard_frames=1)
    assert contents(tmp_path / "cut") == contents(tmp_path / "out")


def test_a_kitti_sequence_alone_takes_its_ground_truth_along(tmp_path):
    enhance(datasets.kitti(tmp_path / "in") / "sequences/04", tmp_path / "out", model="clahe")
    assert (tmp_path / "out/poses.txt").read_text() == (tmp_path / "in/poses/04.txt").read_text()


def test_missing_corrupt_and_unlisted_frames(tmp_path, tapetum):
    source, out = datasets.tum(tmp_path / "in"), tmp_path / "out"
    (source / f"rgb/{SECONDS[0]}.png").unlink()
    (source / f"rgb/{SECONDS[1]}.png").write_bytes(b"junk")
    (source / f"depth/{SECONDS[2]}.png").unlink()
    save(source / "rgb/extra.png", dark())
    result = tapetum("enhance", source, out, "--json", code=3)
    assert result.json["frames"] == frames(7, written=5, rejected=2)
    assert "listed, but missing" in result.err
    assert (out / f"rgb/{SECONDS[1]}.png").read_bytes() == b"junk"
    assert load(out / "rgb/extra.png").mean() > 80


def test_a_changed_frame_redoes_its_neighbours_in_time_and_no_others(tmp_path):
    source = tmp_path / "in"
    dark_folder(source / "rgb", 30, height=16, width=16)
    datasets.write(source / "rgb.txt", [f"{index / 10} rgb/{index:04}.png" for index in range(30)])
    enhance(source, tmp_path / "out")
    save(source / "rgb/0015.png", dark(15, 16, 16, 1 / 60))
    assert enhance(source, tmp_path / "out").frames.written == 9
    enhance(source, tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_darkened_jpegs_become_png_and_the_lists_follow(tmp_path):
    source, out = datasets.eth3d(tmp_path / "in", ".jpg", lit), tmp_path / "out"
    assert darken(source, out, exposure="1/300").frames.written == 12
    for name in ("rgb.txt", "associated.txt"):
        assert (out / name).read_text() == (source / name).read_text().replace(".jpg", ".png")
    assert contents(out / "depth") == contents(source / "depth")
    assert enhance(out, tmp_path / "bright").frames.written == 12


def enhanced(tmp_path, streams, *, tick=TICK, **options):
    """Each stream's frames after enhancement in a bag, written one stream after another."""
    entries = [
        image(topic, START + index * tick, frame, "bgr8")
        for topic in streams
        for index, frame in enumerate(streams[topic])
    ]
    enhance(write_log(tmp_path, "bag", entries), tmp_path / "out.bag", **options)
    return [np.array(pixels_of(tmp_path / "out.bag", topic)) for topic in streams]


def still_scene(count, fraction=1 / 100):
    return [expose(lit(0, 120, 160), fraction, np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("model", ["compact", "tone-map"])
@pytest.mark.parametrize("period", [2, 7, 24])
def test_a_flashing_lamp_does_not_make_the_scene_flicker(tmp_path, model, period):
    scene, lamp = still_scene(30), cv2.circle(np.zeros((120, 160), np.uint8), (40, 40), 8, 1, -1) > 0
    assert lamp.mean() > 0.01
    for index, frame in enumerate(scene):
        frame[lamp] = 255 if index % period < period // 2 else frame[lamp]
    [result] = enhanced(tmp_path, {"/camera": scene}, model=model)
    assert np.abs(np.diff(result[:, ~lamp].mean(axis=(1, 2)))).max() < 1


@pytest.mark.parametrize("fraction", [1 / 60, 1 / 30, 1], ids=["slight", "strong", "lights on"])
def test_a_change_of_light_is_followed_within_a_second(tmp_path, fraction):
    [result] = enhanced(tmp_path, {"/camera": still_scene(15, 1 / 200) + still_scene(15, fraction)})
    means = result.mean(axis=(1, 2, 3))
    assert abs(means[20] - means[29]) < 1
    assert abs(means[9] - means[0]) < 1
    assert means.max() < 160


@pytest.mark.parametrize("far", [False, True], ids=["near", "stored far apart"])
def test_a_stereo_pair_shares_its_exposure_and_other_cameras_do_not(tmp_path, far, monkeypatch):
    if far:
        monkeypatch.setattr(shard, "_MOST_AHEAD", 2)
    left = still_scene(6)
    right = [np.hstack([frame[:, :80], frame[:, 80:] // 5]) for frame in left]
    cameras = {"/stereo/left/image": left, "/stereo/right/image": right, "/rear/image": right}
    results = enhanced(tmp_path, cameras, temporal="off")  # each camera is merged by its own noise
    left, right, rear = (result[:, :, :30] for result in results)
    assert difference(left, right).max() <= 1
    assert difference(left, rear).mean() > 5


def test_a_black_frame_and_a_clock_set_back_do_not_disturb_their_neighbours(tmp_path):
    scene = still_scene(10)
    scene[4] = np.zeros_like(scene[4])
    entries = [image("/camera", START + n * TICK, frame, "bgr8") for n, frame in enumerate(scene)]
    later = [
        image("/camera", START + n * TICK, f, "bgr8", lag=20 * TICK) for n, f in enumerate(still_scene(10, 1 / 60))
    ]
    enhance(write_log(tmp_path, "bag", entries + later), tmp_path / "both.bag")
    enhance(write_log(tmp_path, "bag", entries, name="first"), tmp_path / "alone.bag")
    both, alone = (np.array(pixels_of(tmp_path / name, "/camera")) for name in ("both.bag", "alone.bag"))
    assert np.array_equal(both[:10], alone)
    assert not alone[4].any()
    assert np.ptp(np.delete(alone, 4, axis=0).mean(axis=(1, 2, 3))) < 1


def moving_robot():
    """The base drives along x, a metre from odom's origin in the map; the camera sits above it, turned."""
    half = 0.5**0.5
    entries = [transform("/tf_static", START, "base_link", "camera", [0, 0, 2, 0, 0, half, half])]
    entries += [transform("/tf", START, "map", "odom", [0, 1, 0, 0, 0, 0, 1])]
    entries += [transform("/tf", START + n * TICK, "odom", "base_link", [n, 0, 0, 0, 0, 0, 1]) for n in range(4)]
    return sorted(entries + robot(4), key=lambda entry: entry.time)


@pytest.mark.parametrize("kind", ["bag", "ros2-sqlite3"])
def test_a_bag_becomes_a_tum_folder(kind, tmp_path, tapetum, refused):
    entries = moving_robot()
    broken = [entry for entry in entries if entry.topic == "/camera/color/image_raw"][3]
    broken.fields["data"] = broken.fields["data"][:9]
    source, out = write_log(tmp_path, kind, entries), tmp_path / "out"
    result = tapetum("enhance", source, out, "--layout", "tum", "--json", code=3)
    assert result.json["frames"] == frames(4, written=3, rejected=1)
    assert "took the poses of tf:map:base_link" in result.err

    survey = survey_of(out, poses=True)
    assert [frame.time for frame in survey.frames("rgb")] == [START + n * TICK for n in range(3)]
    assert survey.streams["rgb"].calibration == Calibration(50, 51, 32, 24, (0.1, -0.2, 0, 0, 0))
    assert survey.trajectories["groundtruth"].poses[3] == pytest.approx([3, 1, 2, 0, 0, 0.5**0.5, 0.5**0.5])
    assert [depth[0, 0] for depth in pixels_of(out, "depth")] == [5000, 5005, 5010, 5015]
    assert len((out / "associated.txt").read_text().splitlines()) == 3

    again = enhance(source, out, layout="tum", poses="/pose")
    assert (again.frames.reused, "written as they are" in again.notes[0]) == (3, True)
    assert survey_of(out, poses=True).trajectories["groundtruth"].poses[3, 0] == 0.3
    assert "it has tf:map:base_link, /pose" in refused("enhance", source, out, "--layout", "tum", "--poses", "/odom")


def test_conversions_between_slam_layouts(tmp_path, refused):
    source = datasets.kitti(tmp_path / "in")
    enhance(source, tmp_path / "same")
    enhance(source, tmp_path / "euroc", layout="euroc")
    survey = survey_of(tmp_path / "euroc", poses=True)
    assert np.array_equal(pixels_of(tmp_path / "euroc", "cam1"), pixels_of(tmp_path / "same", "image_1"))
    assert survey.streams["cam1"].mounts["body"][0, 3] == pytest.approx(0.54)
    assert next(iter(survey.trajectories.values())).poses[5].tolist() == [0, 0, 5, 0, 0, 0, 1]

    assert "from image_0, image_1" in refused("enhance", source, tmp_path / "tum", "--layout", "tum")
    enhance(tmp_path / "euroc", tmp_path / "tum", layout="tum", topics=["cam1"])
    assert survey_of(tmp_path / "tum", poses=True).trajectories["groundtruth"].poses[5, :3] == pytest.approx(
        [0.54, 0, 5]
    )
    assert "timestamps" in refused("enhance", dark_folder(tmp_path / "stills", 1), tmp_path / "x", "--layout", "tum")


def test_many_logs_become_folders_or_tar_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(tar, "SHARD_FRAMES", 4)
    entries = [*robot(4), image("/../../escape", START, dark(), "bgr8")]
    for name in ("a", "b"):
        write_log(tmp_path / "in", "bag", entries, name=name)
    assert enhance(tmp_path / "in", tmp_path / "folder", layout="folder").frames.written == 10
    files = contents(tmp_path / "folder")
    assert decoded(files[f"b/camera/depth/image_rect_raw/{START}.png"])[0, 0] == 1000
    assert f"a/_./_./escape/{START}.png" in files

    assert enhance(tmp_path / "in", tmp_path / "tar", layout="tar").frames.written == 10
    members = {}
    for path in (tmp_path / "tar").glob("*/shard-*.tar"):
        with tarfile.open(path) as archive:
            members |= {f"{path.parent.name}/{m.name}": archive.extractfile(m).read() for m in archive}
    assert members == files
    assert len(contents(tmp_path / "tar")) > 2


@pytest.mark.parametrize("name", ["kitchen", "rgbd_dataset_freiburg1_rpy", "euroc_mh05_head"])
def test_real_sequences_round_trip(name, real_data, tmp_path):
    source = real_data / "slam" / name
    assert enhance(source, tmp_path / "out", model="clahe").status == "done"
    before, after = contents(source), contents(tmp_path / "out")
    assert before.keys() == after.keys()
    assert all(after[file] == data for file, data in before.items() if "rgb/" not in file and "data/" not in file)
    stream = next(iter(survey_of(source).streams))
    assert survey_of(tmp_path / "out").streams[stream].calibration == survey_of(source).streams[stream].calibration
