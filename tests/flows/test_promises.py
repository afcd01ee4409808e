"""Whose fault an error is, users' files, and results that must not go stale."""

import errno
import os
import shutil
import tarfile

import pytest

from tapetum.flows import darken, enhance, index_build, index_info, index_query, index_remove, reprocess, slam_run
from tapetum.ops.errors import AccessError, InputError, TapetumError
from tapetum.ops.sinks import tar
from tapetum.ops.sources.logs.recording import LogReader
from tapetum.ops.storage import LocalPath, locate
from tapetum.tasks import worker
from tests import datasets
from tests.fleet import bag_bytes, done
from tests.pictures import contents, dark, dark_folder, save
from tests.slam import small_sequence

QUICK = {"descriptor": "dinov2-class", "model": "none"}
INDEXING = '[index]\ndescriptor = "dinov2-class"\nmodel = "none"'
TONE_MAP = '[enhance]\nmodel = "tone-map"'


def meanwhile(monkeypatch, action):
    """Does `action` once, as a worker is about to treat its first frames."""
    treat, actions = worker._Pass._treat, [action]

    def interrupted(self, batch):
        while actions:
            actions.pop()()
        return treat(self, batch)

    monkeypatch.setattr(worker._Pass, "_treat", interrupted)


def test_a_refused_log_fails_the_run_after_the_others_and_is_done_by_the_next(fleet, monkeypatch):
    fleet.upload("a.bag"), fleet.upload("b.bag")
    opened = LocalPath.open

    def refusing(self):
        if self == fleet.source / "a.bag":
            raise AccessError(f"{self}: S3 refused (ExpiredToken)")
        return opened(self)

    with monkeypatch.context() as patch:
        patch.setattr(LocalPath, "open", refusing)
        with pytest.raises(AccessError, match="ExpiredToken"):
            fleet.run()
    assert done(fleet.run()) == [("a.bag", "enhance", "done")]
    assert sorted(fleet.results()) == ["a.bag", "b.bag"]


def test_a_device_s_error_sets_no_log_aside(fleet, monkeypatch):
    def fail():
        raise RuntimeError("CUDA error: an illegal memory access")

    fleet.upload("a.bag")
    meanwhile(monkeypatch, fail)
    with pytest.raises(TapetumError, match="CUDA error"):
        fleet.run()
    assert done(fleet.run()) == [("a.bag", "enhance", "done")]


def test_an_unreadable_folder_is_an_error_and_not_an_empty_one(tmp_path, monkeypatch):
    dark_folder(tmp_path / "in", 1), dark_folder(tmp_path / "in/locked", 1)
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(AccessError, match="locked: permission denied"):
        darken(tmp_path / "in", tmp_path / "out", exposure="1/2")


def test_link_loops_and_deep_folders_are_walked(tmp_path):
    deep = source = dark_folder(tmp_path / "in", 1)
    (source / "again").symlink_to(source)
    for _ in range(1100):
        (deep := deep / "d").mkdir()
    shutil.copy(source / "0000.png", deep)
    try:
        assert darken(source, tmp_path / "out", exposure="1/2").frames.written == 2
    finally:
        os.system(f"rm -rf '{tmp_path}'/in '{tmp_path}'/out")  # pytest's own clearing would recurse


def test_a_link_cannot_lead_outputs_onto_their_source(tmp_path):
    before = contents(dark_folder(tmp_path / "in/cam", 2))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/cam").symlink_to(tmp_path / "in/cam")
    with pytest.raises(InputError, match="joins the output to its source"):
        darken(tmp_path / "in", tmp_path / "out", exposure="1/2", overwrite=True)
    assert contents(tmp_path / "in/cam") == before


def test_a_file_that_the_user_saves_during_a_run_is_kept(tmp_path, monkeypatch):
    meanwhile(monkeypatch, lambda: locate(tmp_path / "out/0000.png").write(b"mine"))
    with pytest.raises(TapetumError, match=r"0000\.png"):
        darken(dark_folder(tmp_path / "in", 1), tmp_path / "out", exposure="1/2")
    assert (tmp_path / "out/0000.png").read_bytes() == b"mine"


def test_a_bag_that_is_replaced_during_a_run_gives_no_mix(tmp_path, monkeypatch):
    (bag := locate(tmp_path / "a.bag")).write(bag_bytes(tmp_path, 1, 12))
    other = bag_bytes(tmp_path, 2, 12)
    meanwhile(monkeypatch, lambda: bag.write(other))
    with pytest.raises(TapetumError, match="changed while it was read"):
        darken(bag, tmp_path / "out", exposure="1/2", shard_frames=2)
    darken(bag, tmp_path / "out", exposure="1/2"), darken(bag, tmp_path / "calm", exposure="1/2")
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


def test_a_tar_shard_that_is_no_longer_needed_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(tar, "SHARD_FRAMES", 2)
    enhance(source := dark_folder(tmp_path / "in", 3), tmp_path / "out", model="clahe", layout="tar")
    (source / "0000.png").unlink()
    enhance(source, tmp_path / "out", model="clahe", layout="tar")
    assert len(contents(tmp_path / "out")) == 1


def test_two_tar_members_never_get_one_name(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("x.png", "x.jpg"):
            archive.add(save(tmp_path / name, dark(0)), name)
    with pytest.raises(InputError, match=r"would both be x\.png"):
        darken(tmp_path / "a.tar", tmp_path / "out", exposure="1/2")


def test_a_topic_s_spelling_redoes_nothing(tmp_path, monkeypatch):
    (bag := locate(tmp_path / "a.bag")).write(bag_bytes(tmp_path, 1))
    enhance(bag, tmp_path / "out", model="clahe", topics=["/camera/image_raw"])
    monkeypatch.setattr(LogReader, "read", None)
    assert enhance(bag, tmp_path / "out", model="clahe", topics=["camera/image_raw"]).frames.reused == 4


def test_an_index_follows_a_corrected_ground_truth(tmp_path):
    index_build(tmp_path / "index", source := datasets.tum(tmp_path / "in"), **QUICK)
    frames, truth = index_info(tmp_path / "index").frames, source / "groundtruth.txt"
    rows = [line.split() for line in truth.read_text().splitlines() if line[0] != "#"]
    datasets.write(truth, [" ".join([time, "77", *rest]) for time, _, *rest in rows])
    index_build(tmp_path / "index", source)
    hits = index_query(tmp_path / "index", save(tmp_path / "q.png", dark(0))).results[0].hits
    assert ({hit.pose[0] for hit in hits if hit.pose}, index_info(tmp_path / "index").frames) == ({77}, frames)


def test_a_bag_that_is_closed_after_it_was_indexed_is_there_once(tmp_path):
    locate(tmp_path / "in/a.bag.active").write(bag_bytes(tmp_path, 1))
    index_build(tmp_path / "index", tmp_path / "in", **QUICK)
    (tmp_path / "in/a.bag.active").rename(tmp_path / "in/a.bag")
    index_build(tmp_path / "index", tmp_path / "in")
    assert index_info(tmp_path / "index").frames == 4


def test_a_log_that_was_taken_out_of_a_schedule_s_index_stays_out(fleet):
    fleet.configure(INDEXING)
    fleet.upload("a.bag"), fleet.upload("b.bag", 1)
    index_remove(index := fleet.run().current["index"], fleet.source / "a.bag")
    os.utime(str(fleet.source / "a.bag"), (5, 5))
    assert done(fleet.run()) == [("a.bag", "index", "skipped")]
    assert (index_info(index).frames, done(fleet.run())) == (4, [])


def test_the_pointer_stays_while_the_source_is_empty_or_a_log_is_being_uploaded(fleet):
    data = fleet.upload("a.bag", count=12)
    first = fleet.run().current
    (fleet.source / "a.bag").delete()
    fleet.configure(TONE_MAP, run='executor = "local"')
    assert fleet.run().current == first
    fleet.upload("b.bag"), (fleet.source / "a.bag").write(data[:-3000])
    assert fleet.run().current == first
    (fleet.source / "a.bag").write(data)
    assert fleet.run().current != first


def test_there_is_no_rolling_back_to_a_deleted_version(fleet):
    fleet.upload("a.bag")
    old = fleet.run().current["enhance"]
    fleet.configure(TONE_MAP), fleet.run(), shutil.rmtree(old)
    with pytest.raises(InputError, match="earlier version is gone"):
        fleet.run(rollback=True)
    assert list(fleet.results()) == ["a.bag"]


def test_a_second_schedule_cannot_take_an_output_but_a_renamed_one_keeps_it(fleet, tmp_path):
    fleet.upload("a.bag"), fleet.run()
    (other := tmp_path / "other.toml").write_text(text := fleet.file.read_text())
    other.write_text(text.replace("clahe", "tone-map"))
    with pytest.raises(InputError, match="belongs to the schedule 'fleet'"):
        reprocess(other, prefect=False)
    other.write_text(text)
    assert reprocess(other, prefect=False).outcomes == []


@pytest.mark.parametrize("maker", ["schedule", "folder"])
def test_slam_takes_what_was_enhanced_with_its_parent_folder(fleet, tmp_path, store, maker):
    sequence = small_sequence(tmp_path / "logs/seq", 12)
    fleet.run() if maker == "schedule" else enhance(fleet.source, tmp_path / "out", model="clahe")
    command = ["cp", str(sequence / "groundtruth.txt"), "{output}"]
    slam_run(sequence, variants=["clahe"], command=command, repeats=1)
    assert (len(list(store.rglob("trajectory.txt"))), (store / "enhanced").exists()) == (1, False)


def test_a_mistyped_keyword_is_an_error(tmp_path):
    with pytest.raises(TypeError, match="repeats"):
        slam_run(tmp_path, repeat=1)
