"""Folders of stills, from the command line."""

import os
import resource
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

from tapetum.flows import enhance, score
from tapetum.ops import weights
from tapetum.ops.enhance.models import find_model
from tapetum.ops.errors import InputError, PassingError
from tapetum.ops.storage import LocalPath
from tapetum.tasks import pool
from tests.pictures import contents, dark, dark_folder, encoded, frames, identities, lit, load, save
from tests.services import TAPETUM


@pytest.fixture
def source(tmp_path):
    return dark_folder(tmp_path / "in", 5)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def again(tapetum, source, out):
    return lambda *options, code=0: tapetum("enhance", source, out, "--json", *options, code=code).json["frames"]


def test_a_folder_as_users_really_have_it(tmp_path, out, tapetum):
    source = tmp_path / "nuit d'été"
    images = {
        "a b/é.JPG": dark(0, 33, 47),
        "a b/deep/grey.png": dark(1)[..., 0],
        "sixteen.png": dark(2).astype(np.uint16) * 257,
        "sixteen.tif": dark(2)[..., 1].astype(np.uint16) * 257,
        "alpha.png": np.dstack([dark(3), lit()[..., 0]]),
        "dot.bmp": np.full((1, 1, 3), 9, np.uint8),
    }
    unchanged = {"lit.jpg": lit(), "black.png": np.zeros((8, 8), np.uint8), "depth/1.png": dark(), "1_mask.png": dark()}
    for name, pixels in (images | unchanged | {".hidden.png": dark(), "__MACOSX/x.png": dark()}).items():
        save(source / name, pixels)
    (source / "notes.txt").write_text("not a frame")
    before = contents(source)

    result = tapetum("enhance", source, out)

    assert "8 frames: 8 written" in result.out
    assert "2 depth, mask, label or unchosen images copied" in result.out
    assert contents(source) == before
    assert contents(out).keys() == images.keys() | unchanged.keys()
    assert all(contents(out)[name] == before[name] for name in unchanged)
    for name, pixels in images.items():
        written = load(out / name)
        assert (written.shape, written.dtype) == (pixels.shape, pixels.dtype)
        assert np.atleast_3d(written)[..., 0].mean() > 3 * np.atleast_3d(pixels)[..., 0].mean()
    assert np.array_equal(load(out / "alpha.png")[..., 3], images["alpha.png"][..., 3])


def test_one_file_to_a_file_or_a_folder(source, tmp_path, refused):
    enhance(source / "0000.png", tmp_path / "bright.png")
    enhance(source / "0000.png", tmp_path / "folder")
    assert (tmp_path / "bright.png").read_bytes() == (tmp_path / "folder/0000.png").read_bytes()
    assert enhance(source / "0000.png", tmp_path / "bright.png").frames.reused == 1
    assert "end its name in .png" in refused("enhance", source / "0000.png", tmp_path / "bright.jpg")


def test_only_what_changed_is_redone(source, out, again):
    assert again() == frames(5, written=5)
    first = identities(out)
    assert again() == frames(5, reused=5)
    assert again("--shard-frames", 2, "--workers", 1, "--device", "cpu") == frames(5, reused=5)
    for seed in range(3):
        save(source / f"new/{seed}.png", dark(seed))
    assert again() == frames(8, written=3, reused=5)
    assert first.items() <= identities(out).items()
    save(source / "0001.png", dark(99))
    (out / "0002.png").unlink()
    assert again() == frames(8, written=2, reused=6)
    assert {name for name in first if identities(out)[name] != first[name]} == {"0001.png", "0002.png"}


def test_a_file_of_the_same_name_size_and_time_from_another_folder_is_not_reused(tmp_path, out):
    for seed, day in enumerate(["monday", "tuesday"]):
        os.utime(save(tmp_path / day / "0.bmp", dark(seed)), (0, 0))
    enhance(tmp_path / "monday", out)
    with pytest.raises(InputError, match=r"made from .*monday"):
        enhance(tmp_path / "tuesday", out)
    assert enhance(tmp_path / "tuesday", out, overwrite=True).frames.written == 1


def test_other_weights_redo_everything_and_going_back_does_too(tmp_path, out, again):
    shipped = find_model("compact").weights
    (file := tmp_path / "mine.safetensors").write_bytes(shipped)
    again()
    first = contents(out)
    assert again("--model", file) == frames(5, reused=5)
    model = find_model("compact").network()
    model.refiner.leave.bias.data += 0.1
    file.write_bytes(weights.dump(model, "compact", model.arguments, {}))
    for name in (file, "tone-map", "clahe"):
        assert again("--model", name) == frames(5, written=5)
        assert contents(out) != first
    assert again() == frames(5, written=5)
    assert contents(out) == first


def test_bad_images_are_rejected_and_the_rest_go_on(source, out, tapetum, again):
    (source / "empty.png").touch()
    (source / "cut.jpg").write_bytes(encoded(dark(), ".jpg")[:900])
    (source / "gone.png").symlink_to("nowhere")
    result = tapetum("enhance", source, out, "--json", code=3)
    assert result.json["frames"] == frames(8, written=5, rejected=3)
    assert "cut.jpg: the JPEG is truncated" in result.err
    assert len(contents(out)) == 5
    assert again(code=3) == frames(8, reused=5, rejected=3)
    again("--max-rejected", 3)
    again("--max-rejected", "40%")
    again("--max-rejected", "30%", code=3)
    save(source / "cut.jpg", dark())
    assert again(code=3) == frames(8, written=1, reused=5, rejected=2)


def test_files_that_are_not_ours_are_never_replaced_unasked(source, out, refused, again):
    save(out / "0000.png", lit())
    theirs = contents(out)
    assert "0000.png: this file was not written by Tapetum" in refused("enhance", source, out)
    assert contents(out) == theirs
    assert again("--overwrite") == frames(5, written=5)

    save(out / "0003.png", lit())
    assert "0003.png: this file was edited" in refused("enhance", source, out, "--model", "clahe")
    assert np.array_equal(load(out / "0003.png"), lit())
    assert again("--overwrite") == frames(5, written=1, reused=4)


def test_outputs_restored_from_a_copy_are_still_ours(out, tmp_path, again):
    again()
    shutil.copytree(out.rename(tmp_path / "backup"), out, copy_function=shutil.copy)
    (out / ".DS_Store").touch()
    assert again() == frames(5, reused=5)


def test_a_crash_before_the_manifest_keeps_the_files_and_claims_no_others(source, out, again, refused, monkeypatch):
    write = LocalPath.write

    def crash(self, data):
        if self.name == "0003.png":
            raise KeyboardInterrupt
        return write(self, data)

    with monkeypatch.context() as patch:
        patch.setattr(LocalPath, "write", crash)
        refused("enhance", source, out, code=130)
    save(out / "0004.png", lit())  # named in the intent, but the user's
    assert "0004.png: this file was not written" in refused("enhance", source, out)
    (out / "0004.png").unlink()
    assert again() == frames(5, written=2, reused=3)


def test_a_passing_error_is_retried_and_never_a_reject(source, again, monkeypatch):
    read, failures = LocalPath.read, [PassingError("hiccup")] * 2

    def flaky(self, *span):
        if self.name == "0002.png" and failures:
            raise failures.pop()
        return read(self, *span)

    monkeypatch.setattr(LocalPath, "read", flaky)
    monkeypatch.setattr(pool, "_PAUSES", (0, 0, 0))
    assert again() == frames(5, written=5)
    assert not failures


def test_unusable_paths(source, out, tmp_path, refused):
    assert "no such file or folder" in refused("enhance", tmp_path / "missing", out)
    (empty := tmp_path / "empty").mkdir()
    assert "is empty" in refused("enhance", empty, out)
    (empty / "notes.txt").touch()
    assert "no images" in refused("enhance", empty, out)
    (tmp_path / "alias").symlink_to(source)
    for inside in (source, source / "out", tmp_path / "alias/out"):
        assert "inside its source" in refused("enhance", source, inside)
    assert "holds its own source" in refused("enhance", source / "0000.png", source)
    assert "this is a file" in refused("enhance", source, empty / "notes.txt")
    assert "store lies inside" in refused("enhance", source, out, "--store", source / "store")
    assert "s3://bucket" in refused("enhance", "gs://bucket/logs", out)
    assert not out.exists()
    assert len(contents(source)) == 5


def test_bad_weights(source, out, tmp_path, refused):
    shipped = find_model("compact").weights
    broken = find_model("compact").network()
    broken.refiner.leave.bias.data[0] = torch.nan
    torch.save(broken.state_dict(), file := tmp_path / "bad.safetensors")
    cases = {
        file.read_bytes(): "not a whole safetensors file",
        b"": "not a whole safetensors file",
        shipped[:-100]: "not a whole safetensors file",
        safetensors.torch.save({"other": torch.ones(1)}): "not those of a Tapetum enhancer",
        weights.dump(broken, "compact", {"widths": [8, 8, 8]}, {}): "not those of a Tapetum enhancer",
        weights.dump(broken, "compact", broken.arguments, {}): "NaN",
        shipped.replace(b'format\\": 2', b'format\\": 9'): "later release",
    }
    for data, cause in cases.items():
        file.write_bytes(data)
        assert cause in refused("enhance", source, out, "--model", file)
    assert "choose compact, two-stage, resem, tone-map, clahe" in refused("enhance", source, out, "--model", "compcat")
    assert not out.exists()


def test_a_write_that_runs_out_of_space_loses_nothing(source, out, again):
    save(source / "large.png", dark(0, 400, 600))
    done = subprocess.run(
        [*TAPETUM, "enhance", source, out, "--model", "clahe"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    [line] = done.stderr.splitlines()
    assert (done.returncode, "large.png" in line, "free some space" in line) == (1, True, True)
    assert len(os.listdir(out)) == 5
    assert again("--model", "clahe") == frames(6, written=1, reused=5)


def test_the_function_reports_progress_and_leaves_torch_as_it_was(source, out):
    torch.set_num_threads(2)
    seen = []
    result = enhance(source, out, progress=lambda *step: seen.append(step))
    assert (result.status, result.frames.written, seen[-1]) == ("done", 5, ("frames", 5, 5))
    assert torch.get_num_threads() == 2


def test_lol_eval15(real_data, tmp_path):
    pairs = real_data / "lol/eval15"
    enhance(pairs / "low", tmp_path / "low")
    enhance(pairs / "high", tmp_path / "high")
    dark, lit = (score(tmp_path / name, reference=pairs / "high", metrics="fidelity") for name in ("low", "high"))
    assert (dark.psnr_matched >= 24.4, dark.ssim_matched >= 0.825, dark.psnr >= 17.2) == (True, True, True)
    assert (sum(one["psnr"] == 100 for one in lit.each), min(one["psnr"] for one in lit.each) > 24) == (13, True)
