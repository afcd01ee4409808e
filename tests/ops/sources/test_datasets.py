import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapetum.ops.errors import InputError
from tapetum.ops.sources.geometry import Calibration
from tapetum.ops.sources.poses import associate
from tapetum.ops.sources.text import Table, seconds
from tests import datasets
from tests.datasets import NANOSECONDS, SECONDS
from tests.logs import survey_of


def times(survey, stream):
    return [frame.time for frame in survey.frames(stream)]


def test_tum(tmp_path):
    survey = survey_of(datasets.tum(tmp_path), poses=True)
    assert times(survey, "rgb") == times(survey, "depth") == NANOSECONDS
    assert survey.streams["rgb"].calibration.fx == 520.9
    assert (survey.streams["depth"].camera, survey.streams["depth"].metres) == (False, 1 / 5000)
    assert survey.trajectories["groundtruth"].poses[1].tolist() == [1.5, 0, 0, 0, 0, 0.6, 0.8]


def test_eth3d(tmp_path):
    survey = survey_of(datasets.eth3d(tmp_path))
    first, second = survey.streams["rgb"], survey.streams["rgb2"]
    assert first.calibration == Calibration(726.3, 726.4, 354.6, 186.5)
    assert (second.rig, second.calibration.fx, second.mounts["rgb"][0, 3]) == (first.rig, 720, -0.09)
    assert times(survey, "rgb2") == NANOSECONDS


@pytest.mark.parametrize("below", ["", "mav0"])
def test_euroc(tmp_path, below):
    survey = survey_of(datasets.euroc(tmp_path) / below, poses=True)
    left, right = survey.streams["cam0"], survey.streams["cam1"]
    assert times(survey, "cam1") == NANOSECONDS
    assert left.calibration == Calibration(458.6, 457.3, 367.2, 248.4, (-0.28, 0.07, 0.0002, 1.7e-05))
    [truth] = survey.trajectories.values()
    assert (left.rig, right.mounts[truth.body][:3, 3].tolist()) == (right.rig, [0.5, 0.1, 0])
    assert truth.poses[2].tolist() == [2, 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("below", ["", "sequences", "sequences/04"])
def test_kitti(tmp_path, below):
    survey = survey_of(datasets.kitti(tmp_path) / below, poses=True)
    right = survey.streams["image_1"]
    assert times(survey, "image_0")[:2] == [0, 103_700_000]
    assert right.calibration == Calibration(700, 700, 600, 180, baseline=0.54)
    assert right.mounts["image_0"][:3, 3] == pytest.approx([0.54, 0, 0])
    assert survey.trajectories["poses"].poses[5].tolist() == [0, 0, 5, 0, 0, 0, 1]


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", "; "),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace(".png", ".PNG"),
        lambda text: "2024 night run\ntime file\n" + text,
    ],
)
def test_text_files_as_people_save_them(tmp_path, retype):
    clean = survey_of(datasets.eth3d(tmp_path), poses=True)
    for file in tmp_path.glob("*.txt"):
        file.write_text(retype(file.read_text()))
    survey = survey_of(tmp_path, poses=True)
    assert all(survey.frames(name) == clean.frames(name) for name in clean.streams)
    assert survey.streams["rgb"].calibration == clean.streams["rgb"].calibration
    assert np.array_equal(survey.trajectories["groundtruth"].poses, clean.trajectories["groundtruth"].poses)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("rgb.txt", "1.5 rgb/a.png\noops\n", "line 2: 'oops' is not a number"),
        ("rgb.txt", "n/a rgb/a.png\n2 rgb/b.png\n", "line 1: 'n/a' is not a number"),
        ("rgb.txt", "# nothing\n", "names no images"),
        ("rgb.txt", "1,5;rgb/a.png\n", "line 1: a comma may be a decimal mark"),
        ("rgb.txt", "1.5 ../../secret.png\n", "a path inside the sequence's folder"),
        ("rgb.txt", "1403638543577829376 rgb/a.png\n", "too large to be in seconds"),
        ("groundtruth.txt", f"{SECONDS[0]} 1 2 3\n", "8 numbers are needed"),
        ("calibration.txt", "525 525\n", "fx fy cx cy"),
    ],
)
def test_unusable_text_names_the_file_and_the_cause(tmp_path, name, text, cause):
    (datasets.eth3d(tmp_path) / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        survey_of(tmp_path, poses=True)


@given(st.integers(0, 2**62))
def test_times_survive_text_to_the_nanosecond(time):
    assert Table(None, f"{seconds(time)} a b.png").files(10**9) == [(time, "a b.png")]


@given(*[st.lists(st.integers(0, 200)).map(sorted)] * 2)
def test_association_pairs_near_times_once(first, second):
    pairs = associate(first, second, 5)
    assert len({one for one, _ in pairs}) == len({other for _, other in pairs}) == len(pairs)
    assert all(abs(first[one] - second[other]) <= 5 for one, other in pairs)
    assert bool(pairs) == any(abs(one - other) <= 5 for one in first for other in second)
