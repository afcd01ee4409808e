"""Frames as real sensors give them, each against the same scene from a plain one."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from tapetum.flows import darken, enhance, inspect, score
from tapetum.ops.codecs import png
from tapetum.ops.codecs.raw import RawEncoding
from tapetum.ops.enhance.darken import darken as expose
from tapetum.ops.scenes import draw_mural
from tapetum.ops.slam.rig import find_rig
from tapetum.ops.slam.stage import stage
from tests import datasets, logs
from tests.pictures import contents, difference, frames_of, load, save, sequence

SCENE = draw_mural(5, 240, 320)
RNG = np.random.default_rng


def in_bits(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def enhanced(tmp_path, pictures, **options):
    """The run's notes, and each picture's result."""
    for number, pixels in enumerate(pictures):
        save(tmp_path / f"in/{number}.png", pixels)
    notes = " ".join(enhance(tmp_path / "in", tmp_path / "out", **options).notes)
    return notes, *(load(tmp_path / f"out/{number}.png") for number in range(len(pictures)))


def grainy(pixels, deviation, seed=0):
    return np.rint(pixels + RNG(seed).normal(0, deviation, pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("gain", [0.85, 1.5], ids=["unclipped", "clipped"])
def test_a_lit_frame_of_fewer_bits_keeps_its_contrast(tmp_path, bits, gain):
    scene = (SCENE * gain + RNG(0).normal(0, 2, SCENE.shape)).clip(0, 255)
    notes, result = enhanced(tmp_path, [in_bits(scene, bits)])
    assert np.abs(result / 257 - scene).max() < 0.2
    assert f"white level of {2**bits - 1}" in notes


@pytest.mark.parametrize("widen", [257, 256, 64], ids=["scaled up", "shifted", "dim 14 bits shifted"])
def test_a_dark_frame_that_fills_16_bits_is_not_taken_for_a_lit_one_of_fewer(tmp_path, widen):
    notes, result = enhanced(tmp_path, [expose(SCENE, 1 / 600, RNG(0)).astype(np.uint16) * widen])
    assert "white level" not in notes
    assert 60 < result.mean() / 257 < 120


def test_a_stream_has_one_white_level_whatever_the_shards(tmp_path):
    bright = (SCENE * 1.3 + RNG(0).normal(0, 1, SCENE.shape)).clip(0, 255)
    views = [in_bits(bright * (1 if number < 6 else 0.24), 12) for number in range(24)]  # 0.24 fits in 10 bits
    source = sequence(tmp_path / "in", views, rate=4)
    result = enhance(source, tmp_path / "out")
    enhance(source, tmp_path / "cut", shard_frames=2)
    assert result.metrics["white.4095"] == 24
    assert contents(tmp_path / "cut") == contents(tmp_path / "out")
    assert 70 < frames_of(tmp_path / "out")[12].mean() / 257 < 115


@pytest.mark.parametrize(("white", "kind"), [(4095, ">u2"), (1000, ">u2"), (100, "u1")])
def test_a_pgm_keeps_the_white_level_that_it_states(tmp_path, white, kind):
    (tmp_path / "in").mkdir()
    for name, scene in (("lit", SCENE[..., 1]), ("dark", SCENE[..., 1] / 6)):
        pixels = np.rint(scene * (white / 255)).astype(kind)
        (tmp_path / f"in/{name}.pgm").write_bytes(b"P5\n# a camera\n320 240\n%d\n" % white + pixels.tobytes())
    enhance(tmp_path / "in", tmp_path / "out")
    assert contents(tmp_path / "out")["lit.pgm"] == contents(tmp_path / "in")["lit.pgm"]
    assert contents(tmp_path / "out")["dark.pgm"].split()[3] == b"%d" % white
    assert 0.3 < load(tmp_path / "out/dark.pgm").mean() / white < 0.5


def test_other_files_state_their_white_level_and_the_option_outranks_a_guess(tmp_path, refused):
    dim = in_bits(SCENE[..., 1] * 0.12 + RNG(0).normal(0, 3, SCENE.shape[:2]).clip(0), 12)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(png.write(dim, metadata=png.chunk(b"sBIT", struct.pack("B", 12))))
    Image.fromarray(dim).save(tmp_path / "in/b.tif", tiffinfo={281: 4095})
    assert enhance(tmp_path / "in", tmp_path / "out").metrics["white.4095"] == 2
    assert enhance(tmp_path / "in", tmp_path / "out", bit_depth=11).metrics["white.2047"] == 2
    assert "give more bits" in refused("enhance", tmp_path / "in", tmp_path / "out", "--bit-depth", 8)


def test_slam_darken_inspect_and_score_take_12_bits_at_their_level(tmp_path, threads):
    scene = (SCENE * 1.3 + RNG(0).normal(0, 1, SCENE.shape)).clip(0, 255)
    source, plain = (
        sequence(tmp_path / "in", [in_bits(scene, 12)] * 3),
        sequence(tmp_path / "8", [grainy(scene, 0)] * 3),
    )
    datasets.write(source / "calibration.txt", ["300 300 160 120"])
    survey = logs.survey_of(source)
    staged = stage(survey, find_rig(survey, threads, where=""), tmp_path / "staged", threads)
    assert difference(frames_of(staged.folder)[0], scene).max() < 0.6
    assert inspect(source).recordings[0].streams[0].brightness.dark_share == 0
    assert score(source, reference=plain, metrics="fidelity").psnr > 50
    darken(source, tmp_path / "dark", exposure="1/10")
    assert frames_of(tmp_path / "dark").mean() / 257 == pytest.approx(scene.mean() * 0.1 ** (1 / 2.2), rel=0.02)


@pytest.mark.parametrize(("black", "step", "kind"), [(4096, 16, "u2"), (240, 1, "u2"), (16, 0.2, "u1")])
def test_a_black_level_makes_no_difference(tmp_path, black, step, kind):
    signal = np.rint(RNG(1).poisson((SCENE / 255) ** 2.2 * 80) * step)
    notes, control, result = enhanced(tmp_path, [signal.astype(kind), (signal + black).astype(kind)])
    assert result.std() == pytest.approx(control.std(), rel=0.15)
    assert result.mean() == pytest.approx(control.mean(), rel=0.1)
    assert "1 frame: a black level of about" in notes


def test_a_black_level_that_is_given_is_taken_off_exactly(tmp_path):
    signal = expose(SCENE, 1 / 20, RNG(0))
    _, control = enhanced(tmp_path / "a", [signal], black_level=0)
    notes, result = enhanced(tmp_path / "b", [signal + 12], black_level=12)
    assert difference(result, control).mean() < 2
    assert "black level of about 12" in notes


def test_a_tinted_wall_is_no_black_level(tmp_path):
    wall = grainy(SCENE.mean(2, keepdims=True) / 30 + [14, 20, 28], 1)
    assert "black level" not in enhanced(tmp_path, [wall])[0]


ROWS, COLUMNS = np.mgrid[:240, :320]
VIEWS = {
    "fisheye": np.hypot(ROWS - 120, COLUMNS - 160) < 112,
    "letterbox": (ROWS >= 60) & (ROWS < 180),
    "bonnet": ROWS < 130 + (COLUMNS - 160) ** 2 / 400,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("glow", [0, 1.5], ids=["masked", "noisy"])
def test_a_black_border_changes_nothing_within_it_and_stays_black(tmp_path, view, glow):
    inside, border = VIEWS[view], grainy(np.full(SCENE.shape, glow), glow, 2)
    lit, dark = (SCENE * 0.75).astype(np.uint8), grainy(SCENE / 6, 3)
    bordered = [np.where(inside[..., None], pixels, border) for pixels in (lit, dark)]
    notes, lit_result, result, control = enhanced(tmp_path, [*bordered, dark])
    core, outside = (cv2.erode(mask.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0 for mask in (inside, ~inside))

    def noise(pixels):
        return np.abs(cv2.Laplacian(pixels, cv2.CV_32F))[core].mean()

    assert np.array_equal(lit_result, bordered[0])
    assert result[core].mean() == pytest.approx(control[core].mean(), rel=0.1)
    assert noise(result) == pytest.approx(noise(control), rel=0.25)
    assert result[outside].mean() < border.mean() + 0.5
    assert "2 frames: a black border" in notes


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_bayer_mosaic_in_a_grey_file_keeps_its_colours(tmp_path, pattern):
    dark, bayer = grainy(SCENE / 6, 2), RawEncoding(pattern, "u1")
    notes, control, mosaic, _ = enhanced(tmp_path, [dark, bayer.from_pixels(dark, dark[..., 0]), dark[..., 1]])

    def colours(pixels):
        smooth = cv2.blur(pixels.astype(np.float32), (7, 7))
        return smooth - smooth.mean(2, keepdims=True)

    own, wanted = colours(bayer.to_pixels(mosaic)), colours(control)
    assert own.std() == pytest.approx(wanted.std(), rel=0.2)
    assert np.corrcoef(own.ravel(), wanted.ravel())[0, 1] > 0.9
    assert "1 frame: a Bayer mosaic" in notes


def test_stripes_are_no_mosaic_and_the_option_decides(tmp_path):
    dark = SCENE[..., 1] / 6
    notes = enhanced(tmp_path, [grainy(dark + 4 * (COLUMNS % 2), 1), grainy(dark + 4 * (ROWS % 2), 1)])[0]
    assert "mosaic" not in notes
    assert enhance(tmp_path / "in", tmp_path / "out", bayer="grbg").metrics["mosaic.grbg"] == 2


def capped(kind, seed):
    noise = expose(np.zeros_like(SCENE), 1, RNG(seed))
    return {
        "noise": noise,
        "grey": noise[..., 0],
        "pedestal": grainy(np.full(SCENE.shape, 16), 2, seed),
        "banded": grainy(np.full((240, 320), 8) + RNG(seed + 99).normal(0, 1.5, (240, 1)), 2, seed),
        "compressed": cv2.imdecode(cv2.imencode(".jpg", noise, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1),
        "12 bits": np.rint(RNG(seed).normal(240, 6, (240, 320))).astype(np.uint16),
        "black": np.zeros_like(SCENE),
    }[kind]


@pytest.mark.parametrize("kind", ["noise", "grey", "pedestal", "banded", "compressed", "12 bits", "black"])
def test_under_a_lens_cap_frames_stay_dark_and_are_counted(tmp_path, kind):
    source = sequence(tmp_path / "in", [capped(kind, seed) for seed in range(4)])
    result = enhance(source, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(source)
    assert (result.metrics["blank"], "4 frames: blank" in result.notes[-1]) == (4, True)


def test_a_scene_far_under_the_noise_is_not_blank(tmp_path):
    notes, result = enhanced(tmp_path, [expose(SCENE, 1 / 3000, RNG(0))])
    assert (notes, result.mean() > 50) == ("", True)


def test_a_real_12_bit_bayer_camera(real_data, tmp_path):
    lit, dark = (load(real_data / f"formats/bayer12_{time}ms.png") for time in (16, 1))
    notes, lit_result, dark_result = enhanced(tmp_path, [lit, dark])
    assert np.abs(lit_result / 65535 - lit / 4095).max() < 1e-4
    assert 0.25 < dark_result.mean() / 65535 < 0.5
    assert ("white level of 4095" in notes, "2 frames: a Bayer mosaic" in notes) == (True, True)
