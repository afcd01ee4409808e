import numpy as np
import pytest
import scipy.io
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tapetum.catalog import queries
from tapetum.flows import enhance, score
from tapetum.ops.scenes import draw_mural
from tests import datasets, logs
from tests.pictures import dark, lit, save

SIZE = (200, 300)


@pytest.fixture
def pairs(tmp_path):
    for seed in range(3):
        save(tmp_path / f"dark/Scene{seed}.png", dark(seed, *SIZE))
        save(tmp_path / f"lit/scene{seed}.TIF", lit(seed, *SIZE).astype(np.uint16) * 257)
    return tmp_path / "dark", tmp_path / "lit"


@pytest.fixture
def parameters(tmp_path):
    np.savez(tmp_path / "niqe.npz", mu_pris_param=np.ones((1, 36)), cov_pris_param=np.eye(36))
    return tmp_path / "niqe.npz"


def test_scores_are_the_literature_s_and_are_recorded(pairs, tapetum):
    result = tapetum("score", pairs[0], "--reference", pairs[1], "--json").json
    frames = [(lit(seed, *SIZE), dark(seed, *SIZE)) for seed in range(3)]
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    assert result["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(*pair) for pair in frames]), abs=1e-3)
    assert result["ssim"] == pytest.approx(np.mean([structural_similarity(*p, **options) for p in frames]), abs=1e-3)
    assert (result["niqe"], result["flicker"], len(result["each"])) == (None, None, 3)
    assert queries.show(result["run_id"])["metrics"]["psnr"] == result["psnr"]


def test_enhancing_brings_features_back(pairs, tmp_path):
    enhance(pairs[0], tmp_path / "bright")
    raw, bright, same = (score(source, reference=pairs[1]) for source in (pairs[0], tmp_path / "bright", pairs[1]))
    assert raw.match_rate < bright.match_rate < same.match_rate
    assert raw.orb_repeatability < bright.orb_repeatability < same.orb_repeatability == 1
    assert (same.psnr, same.match_rate > 0.95) == (100, True)


def test_niqe_matches_its_reference_value(real_data):
    folder = real_data / "niqe"
    assert score(folder / "baboon.png", niqe=folder / "niqe_pris_params.npz").niqe == pytest.approx(5.7296, abs=1e-3)


def test_niqe_reads_either_file_and_passes_over_blank_and_tiny_frames(pairs, parameters, tmp_path):
    scipy.io.savemat(tmp_path / "model.MAT", {"mu_prisparam": np.ones((1, 36)), "cov_prisparam": np.eye(36)}, False)
    expected = score(pairs[0], niqe=parameters).niqe
    save(pairs[0] / "blank.png", np.zeros(SIZE, np.uint8))
    save(pairs[0] / "tiny.png", lit(0, 1, 1))
    assert score(pairs[0], niqe=tmp_path / "model.MAT").niqe == expected > 0


def test_flicker_ignores_a_steady_change_and_features_are_tracked(tmp_path):
    scene = draw_mural(0, 240, 320) // 2
    ramp = datasets.tum(tmp_path / "ramp", picture=lambda index: scene + 4 * index)
    blink = datasets.tum(
        tmp_path / "blink",
        picture=lambda index: np.ascontiguousarray(scene[::-1] if index % 2 else scene) + 10 * (index % 2),
    )
    steady, blinking = score(ramp), score(blink)
    assert (steady.flicker, blinking.flicker) == pytest.approx((0, 10), abs=0.01)
    assert steady.orb_tracked > 0.8 > 0.3 > blinking.orb_tracked


def test_a_log_is_paired_with_its_enhanced_copy(tmp_path):
    bag = logs.write_log(tmp_path, "bag", logs.robot(4))
    enhance(bag, tmp_path / "other.bag")
    result = score(tmp_path / "other.bag", reference=bag, metrics="Fidelity")
    assert (result.frames, result.psnr < 20, result.orb_features) == (4, True, None)


def test_mistakes_are_named(pairs, refused, tapetum, tmp_path):
    command = ("score", pairs[0], "--reference", pairs[1])
    assert "not NIQE's parameters" in refused(*command, "--niqe", save(tmp_path / "a.png", lit()))
    assert "--niqe" in refused(*command, "--metrics", "niqe")
    assert "200" in refused("score", pairs[0] / "Scene0.png", "--reference", tmp_path / "a.png")
    (pairs[1] / "scene1.TIF").write_bytes(b"no picture")
    assert tapetum(*command, "--metrics", "fidelity", "--json", code=3).json["frames"] == 2
    (pairs[1] / "scene1.TIF").rename(pairs[1] / "extra.tif")
    line = refused(*command)
    assert "Scene1.png" in line
    assert "extra.tif" in line
