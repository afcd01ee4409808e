import cv2
import numpy as np
import pytest

from tapetum.flows import enhance, score
from tapetum.ops.enhance.alignment import Neighbour
from tapetum.ops.enhance.darken import darken
from tapetum.ops.enhance.temporal import merge
from tapetum.ops.scenes import draw_mural
from tests import pictures
from tests.pictures import contents, frames_of

MURAL = draw_mural(3, 320, 560)


def panned(step):
    """The camera speeds up, so the frames before and after do not lie evenly about the middle one."""
    return MURAL[40 + step : 280 + step, 100 + 4 * step + step * step // 4 :][:, :320].copy()


def merged(frames, fraction=1 / 1000):
    rng = np.random.default_rng(0)
    noisy = [Neighbour(darken(frame, fraction, rng)) for frame in frames]
    pixels, count = merge(noisy[7], noisy[6::-1], noisy[8:], level=noisy[7].pixels.mean())
    return noisy[7].pixels, pixels / 257, count


def grey(frame):
    return frame.astype(np.float32).mean(2)


def likeness(frame, reference):
    return np.corrcoef(grey(frame).ravel(), grey(reference).ravel())[0, 1]


def test_noise_goes_and_geometry_stays():
    single, mean, count = merged([panned(step) for step in range(-7, 8)])
    assert count > 10
    assert likeness(mean, panned(0)) > likeness(single, panned(0)) + 0.25
    shift = cv2.findTransformECC(grey(panned(0)), grey(mean), np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)[1]
    assert np.abs(shift[:, 2]).max() < 0.25


@pytest.mark.parametrize("speed", [6, 40])
def test_a_moving_object_leaves_no_ghost(speed):
    def frame(step):
        return cv2.rectangle(panned(0) // 3, (140 + speed * step, 100), (180 + speed * step, 140), (255,) * 3, -1)

    _, mean, _ = merged([frame(step) for step in range(-7, 8)], 1 / 300)
    _, still, _ = merged([frame(0)] * 15, 1 / 300)
    contrast = still[105:135, 145:175].mean() - still[105:135, 190:220].mean()
    for columns in (slice(110, 135), slice(145, 175), slice(186, 210)):
        assert abs(mean[105:135, columns].mean() - still[105:135, columns].mean()) < 0.05 * contrast


def test_nothing_crosses_a_cut():
    other = 255 - MURAL[:240, :320]
    _, mean, count = merged([panned(0)] * 8 + [other] * 7, 1 / 300)
    assert count < 9
    assert likeness(mean, panned(0)) > likeness(merged([panned(0)] * 15, 1 / 300)[1], panned(0)) - 0.03


def sequence(folder, fraction):
    rng = np.random.default_rng(0)
    views = [panned(step - 8) for step in range(16)]
    return pictures.sequence(folder, [darken(view, fraction, rng) if fraction else view for view in views])


def test_noisy_sequences_are_denoised_unasked_whatever_the_shards_and_their_features_repeat(tmp_path):
    dark, lit = sequence(tmp_path / "dark", 1 / 1000), sequence(tmp_path / "lit", None)
    assert enhance(dark, tmp_path / "whole").metrics["merged"] == 16
    enhance(dark, tmp_path / "cut", shard_frames=3, workers=1)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
    assert enhance(dark, tmp_path / "cut", temporal="off").frames.written == 16
    together, alone = (score(tmp_path / name, reference=lit, metrics="orb") for name in ("whole", "cut"))
    assert together.orb_repeatability > alone.orb_repeatability
    assert together.orb_tracked > 1.5 * alone.orb_tracked


def test_quiet_sequences_and_other_models_are_left_alone_unless_asked(tmp_path):
    quiet = sequence(tmp_path / "quiet", 1 / 30)
    assert enhance(quiet, tmp_path / "a").metrics["merged"] == 0
    assert enhance(sequence(tmp_path / "dark", 1 / 1000), tmp_path / "b", model="tone-map").metrics["merged"] == 0
    assert enhance(quiet, tmp_path / "c", model="clahe", temporal="on").metrics["merged"] == 16


def test_noise_that_a_camera_has_smeared_is_seen_and_merged_away(tmp_path):
    rng = np.random.default_rng(0)

    def smeared(step, amount):
        blotches = cv2.GaussianBlur(rng.standard_normal((240, 320), np.float32), (0, 0), 2.5)[..., None] * amount
        return np.rint(panned(step) / 8 + blotches).clip(0, 255).astype(np.uint8)

    dark, clean = (pictures.sequence(tmp_path / str(k), [smeared(n - 8, k) for n in range(16)]) for k in (9, 0))
    assert enhance(dark, tmp_path / "on").metrics["merged"] == 16
    enhance(dark, tmp_path / "off", temporal="off")
    enhance(clean, tmp_path / "ideal", temporal="off")
    together, alone = (
        score(tmp_path / name, reference=tmp_path / "ideal", metrics="fidelity") for name in ("on", "off")
    )
    assert together.psnr > alone.psnr + 1


@pytest.mark.parametrize(("period", "count"), [(2, 900), (2, 250), (3, 900)])
def test_a_projector_s_dots_stay_in_the_frames_that_have_them(tmp_path, period, count):
    rng, dots = np.random.default_rng(1), np.zeros((240, 320), np.float32)
    dots[rng.integers(240, size=count), rng.integers(320, size=count)] = 875
    dots, scene = cv2.GaussianBlur(dots, (0, 0), 0.8), panned(0)[..., 1] * 0.7
    views = [(scene + dots * (number % period == 1)).clip(0, 255).astype(np.uint8) for number in range(12)]
    source = pictures.sequence(tmp_path / "in", [darken(view, 1 / 400, rng) for view in views])
    assert enhance(source, tmp_path / "out").metrics["merged"] == 12
    results = frames_of(tmp_path / "out")
    plain = pictures.sequence(tmp_path / "plain", [darken(views[0], 1 / 400, rng) for _ in views])
    enhance(plain, tmp_path / "control")
    excess = results - frames_of(tmp_path / "control").mean(0)
    printed = excess[:, dots > 125].mean(1) - excess[:, dots < 5].mean(1)
    assert np.abs(np.delete(printed, slice(1, None, period))).mean() < 3
    assert printed[1::period].mean() > 15


def test_a_thin_pole_that_passes_by_leaves_no_ghosts():
    def frame(step):
        return cv2.line(panned(0) // 6, (160 + 9 * step, 20), (160 + 9 * step, 220), (200,) * 3, 1)

    _, mean, count = merged([frame(step) for step in range(-7, 8)], 1 / 100)
    _, without, _ = merged([panned(0) // 6] * 15, 1 / 100)
    excess = (mean - without)[30:210].mean((0, 2))
    assert count > 8
    assert np.delete(excess, slice(158, 163)).max() < 0.04 * excess[160]


@pytest.mark.parametrize("fraction", [1 / 100, 1 / 1000])
def test_frames_that_all_show_other_scenes_are_not_taken_for_noise(fraction):
    single, mean, count = merged([draw_mural(seed, 240, 320) for seed in range(15)], fraction)
    assert (count, np.array_equal(mean * 257, single)) == (1, True)
