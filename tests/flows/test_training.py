import hashlib

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from tapetum.catalog import queries
from tapetum.flows import enhance, train_enhancer
from tapetum.ops.enhance.models import find_model
from tapetum.ops.named_weights import read_header
from tapetum.ops.training import trainer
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
        train_enhancer(photographs, tmp_path / f"{start}.safetensors", steps=1, start=start)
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
    assert set(result.losses) == {"pixels", "adversarial", "shallow features", "deep features"}
    enhance(dark_folder(tmp_path / "in", 1), tmp_path / "out", model=result.weights)
    assert load(tmp_path / "out/0000.png").mean() > 60


def test_two_stage_trains_on_unpaired_footage_and_is_distilled(photographs, tmp_path, tapetum):
    options = ("--dark", photographs, "--width", 2, "--batch", 2, "--crop", 32, "--steps", 2, "--json")
    result = tapetum(
        "train", "enhancer", photographs, tmp_path / "a.safetensors", "--recipe", "two-stage", *options
    ).json
    assert (result["photographs"], result["dark_frames"]) == (4, 1)
    assert load(f"{result['samples']}/0000002.jpg").shape == (512, 256, 3)
    first, later = (
        train_enhancer(
            photographs, tmp_path / f"{steps}.safetensors", dark=photographs, teacher="two-stage", steps=steps
        )
        for steps in (1, 25)
    )
    assert later.losses["distillation"] < 0.95 * first.losses["distillation"]


def test_a_killed_training_carries_on_to_the_same_weights(photographs, tmp_path, monkeypatch):
    def interrupt(_stage, done, _total):
        if done == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)
    whole = train_enhancer(photographs, tmp_path / "whole.safetensors", steps=8, dark=photographs)
    with pytest.raises(KeyboardInterrupt):
        train_enhancer(photographs, tmp_path / "cut.safetensors", steps=8, dark=photographs, progress=interrupt)
    resumed = train_enhancer(photographs, tmp_path / "cut.safetensors", steps=8, dark=photographs)
    assert (whole.resumed_at, resumed.resumed_at, resumed.losses) == (0, 4, whole.losses)
    first, second = (load_file(result.weights) for result in (whole, resumed))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_a_ray_worker_trains_and_another_takes_over_when_it_is_killed(photographs, tmp_path):
    killed = []

    def kill_once(stage, _done, _total):
        if stage == "steps" and not killed:
            killed.extend(
                c for c in psutil.Process().children(recursive=True) if "TapetumWorker" in " ".join(c.cmdline())
            )
            killed[0].kill()

    result = train_enhancer(photographs, tmp_path / "mine.safetensors", steps=16, executor="ray", progress=kill_once)
    assert (len(killed), queries.show(result.run_id)["executor"]) == (1, "ray")
    assert find_model(result.weights).network().arguments["merges"]


def test_options_of_another_recipe_are_refused(photographs, tmp_path, refused):
    command = ("train", "enhancer", photographs, tmp_path / "mine.safetensors")
    assert "not for --recipe compact" in refused(*command, "--width", 8)
    assert "not a resem model" in refused(*command, "--recipe", "resem", "--start", "compact")
    assert "no weights" in refused(*command, "--start", "clahe")
