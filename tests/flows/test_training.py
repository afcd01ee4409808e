import hashlib

import pytest

from tapetum.catalog import queries
from tapetum.flows import enhance, train_enhancer
from tapetum.ops.enhance.models import find_model
from tapetum.ops.weights import read_header
from tests.pictures import dark, dark_folder, lit, load, save


@pytest.fixture
def photographs(tmp_path):
    for seed in range(4):
        save(tmp_path / f"lit/{seed}.png", lit(seed, 120, 160))
    save(tmp_path / "lit/dark.png", dark(0, 120, 160))
    return tmp_path / "lit"


def test_trained_weights_are_recorded_and_enhance(photographs, tmp_path, tapetum, refused):
    file = tmp_path / "mine.safetensors"
    result = tapetum("train", "enhancer", photographs, file, "--steps", 16, "--json").json
    assert (result["photographs"], result["skipped"]) == (4, 1)
    assert queries.show(result["run_id"])["weights_sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    enhance(dark_folder(tmp_path / "in", 1), tmp_path / "out", model=file)
    assert load(tmp_path / "out/0000.png").mean() > 80
    assert "exists" in refused("train", "enhancer", photographs, file)


def test_fine_tuning_starts_from_a_model_and_says_so(photographs, tmp_path):
    scratch, tuned = (
        train_enhancer(photographs, tmp_path / f"{start}.safetensors", steps=2, start=start)
        for start in (None, "compact")
    )
    assert tuned.losses["refiner"] < 0.7 * scratch.losses["refiner"]
    header = read_header((tmp_path / "compact.safetensors").read_bytes())
    assert header["training"]["start"]["sha256"] == find_model("compact").sha256


def test_the_seed_decides_the_result(photographs, tmp_path):
    losses = [
        train_enhancer(photographs, tmp_path / f"{index}.safetensors", steps=2, seed=seed).losses
        for index, seed in enumerate([1, 1, 2])
    ]
    assert losses[0] == losses[1] != losses[2]


def test_dark_images_are_no_material(tmp_path, refused):
    source = dark_folder(tmp_path / "in", 2, height=100, width=100)
    assert "no well-lit image" in refused("train", "enhancer", source, tmp_path / "mine.safetensors")


def test_resem_goes_through_every_phase_and_enhances(photographs, tmp_path):
    result = train_enhancer(photographs, tmp_path / "mine.safetensors", recipe="resem", steps=1)
    assert list(result.losses) == ["pixels", "adversarial", "shallow features", "deep features"]
    enhance(dark_folder(tmp_path / "in", 1), tmp_path / "out", model=result.weights)
    assert load(tmp_path / "out/0000.png").mean() > 60
