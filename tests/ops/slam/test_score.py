import numpy as np
import pytest
from evo.core import metrics, sync
from evo.core.trajectory import PoseTrajectory3D
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tapetum.flows import slam_score
from tapetum.ops.room import camera_pose
from tapetum.ops.slam.score import score
from tapetum.ops.slam.track import Track
from tapetum.ops.sources.poses import from_matrices, to_matrices
from tests import datasets, logs

TIMES = 1000 + np.arange(300) / 30
TRUTH = Track(TIMES, np.array([camera_pose(time - 999) for time in TIMES]))


def from_its_start(track):
    matrices = to_matrices(track.poses)
    return Track(track.times, from_matrices(np.linalg.inv(matrices[0]) @ matrices))


def noisy(track, seed=0, scale=1.0):
    rng, moved = np.random.default_rng(seed), np.eye(4)
    moved[:3, :3], moved[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)
    poses = from_matrices(moved @ to_matrices(track.poses))
    poses[:, :3] = (poses[:, :3] + rng.normal(0, 0.01, (len(poses), 3))) * scale
    return Track(track.times + rng.uniform(-0.012, 0.012, len(poses)), poses)


def saved(path, track):
    path.write_bytes(track.as_tum())
    return path


@given(st.integers(0, 99), st.sampled_from([1.0, 0.3]))
def test_scores_equal_evos(seed, scale):
    estimate = noisy(TRUTH[::2], seed, scale)
    pair = sync.associate_trajectories(
        *(PoseTrajectory3D(t.poses[:, :3], t.poses[:, [6, 3, 4, 5]], t.times) for t in (TRUTH, estimate))
    )
    pair[1].align(pair[0], correct_scale=scale != 1)
    (error := metrics.APE()).process_data(pair)
    result, _ = score(TRUTH, estimate, "se3" if scale == 1 else "sim3")
    assert result.ate_rmse_m == pytest.approx(error.get_statistic(metrics.StatisticsType.rmse))
    assert (result.matched, result.matched_share) == (pair[0].num_poses, pair[0].num_poses / 150)
    assert result.rpe_rmse_m == pytest.approx(0.01 * 6**0.5, rel=0.6)


def test_maps_are_never_aligned_as_one():
    first, second = from_its_start(TRUTH[:100]), from_its_start(TRUTH[120:])
    result, _ = score(
        TRUTH, Track(np.r_[first.times, second.times], np.r_[first.poses, second.poses]), "se3", frames=TIMES
    )
    assert (result.maps, result.coverage, result.ate_rmse_m) == (2, 0.6, pytest.approx(0, abs=1e-9))


def test_repeated_poses_cover_nothing_unless_the_robot_stood_still():
    frozen = Track(TIMES, TRUTH.poses[np.minimum(np.arange(300), 29)])
    restamped = Track(TIMES[np.minimum(np.arange(300), 29)], frozen.poses)
    assert [score(TRUTH, track, "se3", frames=TIMES)[0].coverage for track in (frozen, restamped)] == [0.1, 0.1]
    assert score(frozen, frozen, "se3", frames=TIMES)[0].coverage == 1


def test_keyframes_cover_time_less_long_gaps():
    keyframes = TRUTH[np.array([0, 3, 20, 50, 55, 90, 240, 245, 299])]
    assert score(TRUTH, keyframes, "sim3", frames=TIMES, keyframes=True)[0].coverage == pytest.approx(149 / 299)
    assert score(TRUTH, TRUTH[::10], "se3", frames=TIMES)[0].coverage == 0.1


def test_paths_that_cannot_be_aligned_are_named():
    line = Track(TIMES, np.column_stack([TIMES - 1000, np.zeros((300, 5)), np.ones(300)]))
    longer = Track(TIMES, line.poses[:, [1, 0, 2, 3, 4, 5, 6]] * [1, 1.1, 1, 1, 1, 1, 1])
    still = Track(TIMES, np.tile(TRUTH.poses[0], (300, 1)))
    result, _ = score(line, longer, "se3")
    assert (result.outcome, result.ate_rmse_m) == ("straight path", pytest.approx(0.1 * TIMES.std()))
    assert score(still, noisy(still), "se3")[0].outcome == "still path"
    assert [score(*pair, "sim3")[0].ate_rmse_m for pair in ((still, TRUTH), (TRUTH, still))] == [None, None]
    assert [score(TRUTH, TRUTH[:count], "se3")[0].outcome for count in (0, 2)] == ["too few poses"] * 2
    result, _ = score(None, TRUTH[:150], "se3", frames=TIMES)
    assert (result.outcome, result.coverage) == ("no ground truth", 0.5)


def test_every_format_gives_the_same_score(tmp_path, tapetum):
    estimate = Track(TIMES, noisy(TRUTH).poses)
    tum = saved(tmp_path / "truth.txt", TRUTH), saved(tmp_path / "estimate.txt", estimate)
    stamps = [round(time * 1e9) for time in TIMES]
    rows = (
        f"{stamp},{','.join(map(str, pose[[0, 1, 2, 6, 3, 4, 5]]))}{',0' * 9}"
        for stamp, pose in zip(stamps, TRUTH.poses, strict=True)
    )
    datasets.write(euroc := tmp_path / "data.csv", ["#timestamp, p_RS_R_x [m]", *rows])
    kitti = tmp_path / "00.txt", tmp_path / "00-estimate.txt"
    for path, track in zip(kitti, (TRUTH, estimate), strict=True):
        np.savetxt(path, to_matrices(track.poses)[:, :3].reshape(-1, 12))
    entries = [
        logs.pose(topic, stamp, pose)
        for topic, track in (("/vicon", TRUTH), ("/slam", estimate))
        for stamp, pose in zip(stamps, track.poses, strict=True)
    ]
    bag = logs.write_log(tmp_path, "bag", entries)
    expected, _ = score(TRUTH, estimate, "se3")
    for arguments in (tum, (euroc, tum[1]), kitti, (bag, bag, "--estimate-poses", "/slam")):
        result = tapetum("slam", "score", *arguments, "--json").json
        assert (result["matched"], result["coverage"]) == (300, pytest.approx(1))
        assert result["ate_rmse_m"] == pytest.approx(expected.ate_rmse_m, rel=1e-5)


def test_a_bodys_ground_truth_is_moved_to_the_camera(tmp_path):
    body, stamps = TRUTH[::50], datasets.NANOSECONDS
    rows = (
        f"{stamp},{','.join(map(str, pose[[0, 1, 2, 6, 3, 4, 5]]))}"
        for stamp, pose in zip(stamps, body.poses, strict=True)
    )
    datasets.write(datasets.euroc(tmp_path) / "mav0/state_groundtruth_estimate0/data.csv", rows)
    mount = np.array([[0, -1, 0, 0.5], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    camera = Track(np.array(stamps) / 1e9, from_matrices(to_matrices(body.poses) @ mount))
    result = slam_score(tmp_path, saved(tmp_path / "estimate.txt", from_its_start(camera)[:5]))
    assert (result.ate_rmse_m, result.coverage) == (pytest.approx(0, abs=1e-6), 5 / 6)
    assert slam_score(tmp_path, saved(tmp_path / "body.txt", Track(camera.times, body.poses))).ate_rmse_m > 0.01


def test_unusable_pairs_say_why(tmp_path, refused):
    truth = saved(tmp_path / "truth.txt", TRUTH)
    line = refused("slam", "score", truth, saved(tmp_path / "ns.txt", Track(TIMES * 1e9, TRUTH.poses)))
    assert "from 1000.000 to 1009.967" in line
    assert "from 1000000000000.000 to" in line
    assert "--max-difference" in refused(
        "slam", "score", truth, saved(tmp_path / "late.txt", Track(TIMES + 0.016, TRUTH.poses))
    )
    np.savetxt(tmp_path / "kitti.txt", to_matrices(TRUTH.poses)[:, :3].reshape(-1, 12))
    assert "kitti.txt: KITTI poses have no times" in refused("slam", "score", truth, tmp_path / "kitti.txt")
    (tmp_path / "ragged.txt").write_text("1 0 0 0 0 0 0 1\n2 0 0\n")
    assert "line 2: 8 numbers are needed" in refused("slam", "score", truth, tmp_path / "ragged.txt")
    assert "no such file" in refused("slam", "score", truth, tmp_path / "missing.txt")


@pytest.mark.parametrize(
    ("truth", "estimate", "align", "error", "matched"),
    [
        ("freiburg1_xyz-groundtruth.txt", "freiburg1_xyz-rgbdslam.txt", "se3", 0.013470, 785),
        ("freiburg1_xyz-groundtruth.txt", "freiburg1_xyz-ORB_kf_mono.txt", "sim3", 0.009755, 32),
        ("V102_groundtruth.csv", "V102.txt", "se3", 0.091727, 798),
    ],
)
def test_evos_own_examples(real_data, truth, estimate, align, error, matched):
    result = slam_score(real_data / "trajectories" / truth, real_data / "trajectories" / estimate, align=align)
    assert (round(result.ate_rmse_m, 6), result.matched) == (error, matched)
