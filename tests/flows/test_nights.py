"""Uneven light, light that fades, a chosen brightness, and real nights."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapetum.flows import darken, enhance, report, score
from tapetum.ops.enhance.darken import darken as expose
from tapetum.ops.metrics.night import tones
from tapetum.ops.scenes import draw_mural
from tests import datasets
from tests.pictures import contents, dark_folder, engine, frames_of, lit, load, save, sequence, subject

ENGINE, RNG = engine(), np.random.default_rng


def enhanced(pixels):
    [result] = ENGINE([subject(pixels)])
    return pixels if result is None else result


def grey(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def climbs(means):
    """The most that a level regains from its lowest so far, and the most in one step."""
    return (means - np.minimum.accumulate(means)).max(), np.diff(means).max()


@pytest.mark.parametrize("scene", [lit(1, 120, 160), draw_mural(2, 120, 160), draw_mural(4, 120, 160) // 3 * 2])
@pytest.mark.parametrize("rate", [15, 30])
def test_as_the_light_fades_the_result_neither_dips_nor_jumps(tmp_path, scene, rate):
    fractions = np.geomspace(1, 1 / 400, 5 * rate)
    source = sequence(tmp_path / "in", [expose(scene, one, RNG(n)) for n, one in enumerate(fractions)], rate)
    enhance(source, tmp_path / "out")
    regained, step = climbs(frames_of(tmp_path / "out").mean((1, 2, 3)))
    assert (regained <= 25, step <= 2) == (True, True)


@given(st.integers(0, 50))
def test_a_darker_still_never_comes_out_much_brighter(seed):
    scene = lit(seed, 48, 64)
    means = np.array([enhanced(np.rint(scene * share).astype(np.uint8)).mean() for share in np.geomspace(1, 0.1, 24)])
    regained, step = climbs(means)
    assert (regained <= 25, step <= 7) == (True, True)


def pool_of_light():
    """A textured street, well lit in the middle and nearly black at the sides."""
    rows, columns = np.mgrid[:240, :400]
    light = 0.03 + 1.1 * np.exp(-((np.hypot(rows - 120, columns - 200) / 75) ** 2))
    scene = draw_mural(1, 240, 400) * light[..., None] + RNG(0).normal(0, 0.7, (240, 400, 3))
    return np.rint(scene).clip(0, 255).astype(np.uint8)


def test_lit_parts_keep_their_detail_while_shadows_come_up_and_black_stays_black():
    figures, before = tones(grey(pool_of_light()), grey(enhanced(pool_of_light()))), tones(*[grey(pool_of_light())] * 2)
    assert figures["detail"] > 0.9
    assert figures["shadows"] > 4 * before["shadows"]
    assert figures["black"] < 25


@pytest.mark.parametrize(("low", "high"), [(6, 60), (10, 200), (30, 140)])
def test_an_edge_gets_no_halo_and_does_not_move(low, high):
    scene = np.full((160, 400, 3), low, float)
    scene[:, 340:] = high
    profile = enhanced(np.rint(scene + RNG(0).normal(0, 0.7, scene.shape)).astype(np.uint8))[20:140].mean((0, 2))
    dark_side, lit_side = profile[250:290].mean(), profile[380:395].mean()
    assert np.abs(profile[290:337] - dark_side).max() < 0.06 * (lit_side - dark_side)
    assert np.abs(profile[343:380] - lit_side).max() < 0.06 * (lit_side - dark_side)
    assert profile[339] < (dark_side + lit_side) / 2 < profile[340]


def hue(pixels):
    return cv2.cvtColor(pixels.mean((0, 1), keepdims=True).astype(np.float32), cv2.COLOR_BGR2HSV)[0, 0, 0]


CRIMSON, OTHERS = (55, 40, 150), [(30, 120, 220), (170, 90, 40), (60, 150, 50)]


@pytest.mark.parametrize("colour", [CRIMSON, *OTHERS])
@pytest.mark.parametrize("fraction", [1 / 30, 1 / 300])
def test_a_colour_keeps_its_hue(colour, fraction):
    # At 1/300, a colour's weaker channels are under the read noise, which hides how far apart they are.
    most = 8 if fraction < 1 / 100 and colour in OTHERS else 5
    scene = cv2.rectangle(lit(0, 200, 300), (40, 40), (160, 160), colour, -1)
    before, after = (hue(one[50:150, 50:150]) for one in (scene, enhanced(expose(scene, fraction, RNG(0)))))
    assert abs((after - before + 180) % 360 - 180) < most


@pytest.mark.parametrize("brightness", [0.2, 0.45, 0.65])
def test_dark_frames_come_out_as_bright_as_is_asked(tmp_path, tapetum, brightness):
    source = dark_folder(tmp_path / "in", 2, height=120, width=160)
    enhance(source, tmp_path / "out")
    done = tapetum("enhance", source, tmp_path / "out", "--brightness", brightness, "--json").json
    assert done["frames"]["written"] == 2
    assert grey(load(tmp_path / "out/0000.png")).mean() / 255 == pytest.approx(brightness, rel=0.1)


def test_a_brightness_that_cannot_be_met_is_refused(tmp_path, refused):
    command = ("enhance", dark_folder(tmp_path / "in", 1), tmp_path / "out", "--brightness")
    assert "give 0.8 or less" in refused(*command, 128)
    assert "a finite number" in refused(*command, "nan")
    assert "clahe sets its own" in refused(*command, 0.5, "--model", "clahe")


def test_a_schedule_s_brightness_is_part_of_its_version(fleet):
    fleet.upload("a.bag")
    means = {}
    for brightness in (0.25, 0.6):
        fleet.configure(f"[enhance]\nbrightness = {brightness}")
        after = fleet.run().metrics["brightness.after"]
        means[after] = fleet.pointer["enhanced"]
    assert list(means) == pytest.approx([0.25, 0.6], rel=0.12)
    assert len(set(means.values())) == 2


def walk(count=20):
    mural = draw_mural(3, 260, 480)
    return [mural[10:250, 4 * step : 4 * step + 320].copy() for step in range(count)]


@pytest.mark.parametrize("scene", ["street", "headlamp"])
def test_a_simulated_night_is_uneven_repeatable_and_helped(tmp_path, scene):
    day = sequence(tmp_path / "day", walk())
    darken(day, night := tmp_path / "night", exposure="1/100", scene=scene)
    darken(day, tmp_path / "cut", exposure="1/100", scene=scene, shard_frames=3)
    assert contents(tmp_path / "cut") == contents(night)
    shares = [cv2.resize(grey(frames_of(one)[0]), (8, 6), interpolation=cv2.INTER_AREA) + 0.0 for one in (night, day)]
    assert (shares[0] / shares[1]).max() > 2.5 * (shares[0] / shares[1]).min()
    enhance(night, tmp_path / "out")
    assert score(tmp_path / "out", raw=night, metrics="night").matches_over_raw > 1


def test_a_headlamp_falls_off_with_the_recording_s_depth(tmp_path):
    source = datasets.tum(tmp_path / "in", picture=lambda _: np.full((48, 64, 3), 160, np.uint8))
    depth = np.where(np.arange(64) < 32, 7500, 22500).astype(np.uint16) * np.ones((48, 1), np.uint16)
    depth[20:24, 24:28] = 0  # a hole
    for file in (source / "depth").iterdir():
        save(file, depth)
    darken(source, tmp_path / "out", exposure="1/4", scene="headlamp")
    result = frames_of(tmp_path / "out").mean((0, 3))
    assert result[20:30, 22:28].mean() > 2.2 * result[20:30, 36:42].mean()
    assert result[20:24, 24:28].mean() == pytest.approx(result[24:28, 24:28].mean(), rel=0.1)
    assert contents(tmp_path / "out/depth") == contents(source / "depth")
    save(min((source / "depth").iterdir()), depth // 2)
    assert darken(source, tmp_path / "out", exposure="1/4", scene="headlamp").frames.written == 1


def test_score_gives_known_figures_against_the_raw_frames(tmp_path, tapetum, refused):
    raw = sequence(tmp_path / "raw", walk(12))
    hazy = sequence(tmp_path / "hazy", [frame // 2 + 100 for frame in walk(12)])
    same, washed = (tapetum("score", one, "--raw", raw, "--gap", 3, "--json").json for one in (raw, hazy))
    assert (same["matches_over_raw"], same["detail"], same["verdict"]) == (1, pytest.approx(1), "no clear change")
    assert sum("raw_matches" in one for one in same["each"]) == 9
    assert (washed["detail"], washed["verdict"]) == (pytest.approx(0.5, abs=0.01), "hurt")
    assert washed["black"] == pytest.approx(same["black"] / 2 + 100, abs=1)
    assert washed["shadows"] == pytest.approx(same["shadows"] / 2 + 100, abs=1)
    assert sum("raw_matches" in one for one in score(raw, raw=raw).each) == 6  # 0.2 s apart
    assert "--raw" in refused("score", raw, "--gap", 3)


def test_matched_brightness_forgives_exposure_and_nothing_else(tmp_path):
    scene = lit(0, 120, 160) // 2 * 2
    reference = save(tmp_path / "reference.png", scene)
    dim, flat = (score(save(tmp_path / "a.png", one), reference=reference) for one in (scene // 2, scene // 2 + 60))
    assert (dim.psnr < 15, dim.psnr_matched, dim.ssim_matched) == (True, pytest.approx(100), pytest.approx(1))
    assert flat.psnr_matched < 25


def test_a_report_says_hurt_when_noise_crowds_out_the_features(tmp_path):
    rows, columns = np.mgrid[:240, :320]
    light = np.exp(-((np.hypot(rows - 120, columns - 160) / 60) ** 2))[..., None]
    views = [(view * light + RNG(n).normal(12, 4, view.shape)).clip(0, 255) for n, view in enumerate(walk(30))]
    enhance(sequence(tmp_path / "in", np.rint(views).astype(np.uint8)), tmp_path / "out", model="clahe")
    assert report("latest", tmp_path / "page.html").summary[-1] == "Enhancement, by log: 1 hurt."


def test_real_night_streets_keep_their_detail_and_their_black(real_data, tmp_path):
    enhance(raw := real_data / "night/stills", tmp_path / "out")
    result = score(tmp_path / "out", raw=raw, metrics="night")
    assert (result.detail >= 0.9, result.black <= 20, result.shadows >= 25) == (True, True, True)


@pytest.mark.parametrize(("clip", "gap", "least"), [("drone", 8, 1.5), ("dash", 3, 1)])
def test_real_night_video_has_more_matches_than_raw(real_data, tmp_path, clip, gap, least):
    enhance(raw := real_data / "night" / clip, tmp_path / "out")
    assert score(tmp_path / "out", raw=raw, gap=gap, metrics="night").matches_over_raw >= least
