"""`catalog verify` and `catalog gc`."""

import os
import shutil
import time

import pytest

from tapetum.catalog import lease, queries
from tapetum.catalog.lease import Lease
from tapetum.catalog.store import Store
from tapetum.flows import catalog_adopt, catalog_gc, catalog_verify, enhance, slam_promote, slam_run
from tapetum.ops.errors import InputError, TapetumError
from tapetum.ops.storage import locate
from tapetum.ops.storage.local import _SCRATCH
from tapetum.tasks.run import recorded_run
from tapetum.tasks.stages import transform
from tests.fleet import Fleet, done
from tests.pictures import contents, dark_folder
from tests.slam import small_sequence


def found(**options):
    return {problem.path.rpartition("/")[2]: problem.problem for problem in catalog_verify(**options).problems}


def test_verify_finds_what_is_missing_or_altered_and_nothing_else(fleet, tmp_path, tapetum, store):
    enhance(dark_folder(tmp_path / "in", 4), out := tmp_path / "out")
    fleet.upload("a.bag")
    enhance(fleet.source / "a.bag", tmp_path / "single.bag", model="clahe")
    fleet.run()
    (out / "notes.txt").write_text("mine")
    os.utime(out / "0000.png", (5, 5))
    assert tapetum("catalog", "verify", "--json").json["files"] == 7

    (out / "0001.png").unlink()
    status, data = (out / "0002.png").stat(), (out / "0002.png").read_bytes()
    (out / "0002.png").write_bytes(data[:-1] + b"x")
    os.utime(out / "0002.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    (fleet.enhanced / "a.bag").write(b"other")
    (tmp_path / "single.bag").unlink()
    (weights := next((store / "weights").iterdir())).write_bytes(b"")
    quick = {"0001.png": "missing", "a.bag": "altered", "single.bag": "missing", weights.name: "altered"}
    assert (found(quick=True), found()) == (quick, quick | {"0002.png": "altered"})
    assert found(path=out / "0001.png") == {"0001.png": "missing"}
    assert "0002.png" in tapetum("catalog", "verify", out, code=1).out
    with pytest.raises(InputError, match="knows no output"):
        catalog_verify(tmp_path / "in")

    shutil.rmtree(out)
    assert found(path=out) == {"out": "missing"}
    catalog_gc(delete=True, forget=True)
    assert set(found()) == {"a.bag", weights.name}


def three_versions(fleet):
    folders = []
    for table in ('model = "clahe"', 'model = "clahe"\ntemporal = "on"', 'model = "tone-map"'):
        fleet.configure(f"[enhance]\n{table}")
        folders.append(locate(fleet.run().current["enhance"]))
    return folders


@pytest.mark.parametrize("where", ["local", "s3"])
def test_gc_lists_first_and_takes_only_our_replaced_files(tmp_path, tapetum, request, where):
    fleet = Fleet(tmp_path, request.getfixturevalue("s3") if where == "s3" else None)
    for name in ("a.bag", "edited.bag", "archived.bag"):
        fleet.upload(name)
    fleet.run()
    (fleet.source / "archived.bag").delete()
    oldest, previous, current = three_versions(fleet)
    (oldest / "edited.bag").write(b"mine"), (oldest / "notes.txt").write(b"mine")
    before = contents(fleet.output / "enhanced")
    assert catalog_gc().garbage == []
    listing = tapetum("catalog", "gc", "--grace-hours", 0)
    assert (str(oldest) in listing.out, contents(fleet.output / "enhanced")) == (True, before)

    assert str(oldest) in tapetum("catalog", "gc", "--grace-hours", 0, "--delete").err
    assert before.keys() - contents(fleet.output / "enhanced").keys() == {f"{oldest.name}/a.bag"}
    assert catalog_verify().ok
    assert fleet.run(rollback=True).current["enhance"] == str(previous)
    with pytest.raises(InputError, match="no earlier version"):
        fleet.run(rollback=True)
    fleet.configure()
    assert ("a.bag", "enhance", "done") in done(fleet.run())
    assert (oldest / "a.bag").read() == before[f"{oldest.name}/a.bag"] != (current / "a.bag").read()


@pytest.mark.parametrize("holder", ["output", "version", "log"])
def test_gc_spares_a_version_that_a_running_job_reads(fleet, store, holder):
    fleet.upload("a.bag")
    oldest, _, _ = three_versions(fleet)
    source = {"output": fleet.output, "version": oldest, "log": oldest / "a.bag"}[holder]
    with recorded_run(Store.at(store), "score", {}, source=str(source)) as run:
        assert "stays" in catalog_gc(delete=True, grace_hours=0).notes[0]
        assert (oldest / "a.bag").stat()
        run.finish("done")
    catalog_gc(delete=True, grace_hours=0)
    assert not (oldest / "a.bag").stat()


def test_gc_leaves_a_running_schedule_alone(fleet, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.05)
    fleet.upload("a.bag")
    oldest, previous, _ = three_versions(fleet)
    (holder := Lease(fleet.output, "run 7")).acquire(print, patient=True)
    with holder.kept():
        result = catalog_gc(delete=True, grace_hours=0)
    assert (result.garbage, "run 7" in result.notes[0]) == ([], True)
    catalog_gc(delete=True, grace_hours=0, keep=0)
    assert not (oldest.path.exists() or previous.path.exists())
    assert [row["uri"] for row in queries.ls()["datasets"]] == [str(fleet.enhanced)]


def test_gc_spares_the_parts_that_a_job_could_carry_on_from(fleet, tmp_path, monkeypatch):
    fleet.upload("a.bag")
    enhance(fleet.source, out := tmp_path / "out", model="clahe")
    fleet.upload("b.bag"), fleet.upload("c.bag")

    def fail(*_):
        raise TapetumError("killed")

    monkeypatch.setattr(transform, "assemble", fail)
    with pytest.raises(TapetumError):
        enhance(fleet.source, out, model="clahe")
    (fleet.source / "b.bag").delete()
    for pid in (os.getpid(), 2**22 + 1):
        (out / f"{_SCRATCH}-{pid}-ab.tmp").write_bytes(b"half")
    garbage = catalog_gc(delete=True, grace_hours=0).garbage
    assert [(one.reason[:5], len(one.files)) for one in garbage] == [("parts", 1), ("half-", 1)]
    assert len(list(out.glob(".tapetum-parts/*/*"))) == len(list(out.glob("*.tmp"))) == 1


def collect(**options):
    return catalog_gc(**{"delete": True, "keep": 0, "grace_hours": 0} | options)


def test_gc_refuses_a_copied_store_and_takes_a_moved_one(fleet, tmp_path, store):
    fleet.upload("a.bag")
    oldest, *_ = three_versions(fleet)
    shutil.copytree(store, tmp_path / "copy")
    with pytest.raises(InputError, match=f"a copy of {store}"):
        collect(store=tmp_path / "copy")
    assert contents(oldest)
    shutil.rmtree(store)
    collect(store=tmp_path / "copy")
    assert not contents(oldest)


def test_gc_keeps_the_last_whole_copy_of_a_log_that_was_cut_short(fleet):
    data, _ = fleet.upload("cut.bag", count=12), fleet.upload("whole.bag")
    old = locate(fleet.run().current["enhance"])
    (fleet.source / "cut.bag").write(data[: len(data) // 2])
    fleet.configure('[enhance]\nmodel = "tone-map"')
    assert fleet.run().current["enhance"] != str(old)
    collect()
    assert list(contents(old)) == ["cut.bag"]


def test_gc_keeps_what_another_schedule_reads(fleet, tmp_path):
    fleet.upload("a.bag")
    (tmp_path / "second").mkdir()
    (second := Fleet(tmp_path / "second")).source = locate(fleet.run().current["enhance"])
    second.configure(), second.run()
    three_versions(fleet), collect()
    assert list(contents(second.source)) == ["a.bag"]


def test_gc_s_grace_runs_from_when_a_version_stopped_being_current(fleet):
    fleet.upload("a.bag")
    old, written = fleet.run().current["enhance"], time.time()
    time.sleep(1)
    fleet.configure('[enhance]\nmodel = "tone-map"')
    fleet.run()
    assert collect(delete=False, grace_hours=(time.time() - written - 0.2) / 3600).garbage == []
    assert [one.path for one in collect(delete=False).garbage] == [old]


def test_gc_takes_unused_slam_variants_and_caches(tmp_path, store, monkeypatch):
    monkeypatch.setenv("TAPETUM_CACHE", str(tmp_path / "cache"))
    for name, age in (("a", 0), ("b", 10**6)):
        (locate(folder := tmp_path / "cache/indexes" / (name * 32)) / "copy").write(b"x")
        os.utime(folder, (time.time() - age,) * 2)
    sequence = small_sequence(tmp_path / "seq")
    command = ["cp", str(sequence / "groundtruth.txt"), "{output}"]
    runs = [slam_run(sequence, variants=[model], command=command, workers=1) for model in ("clahe", "tone-map")]
    slam_promote(runs[0].run_id)
    assert [one.path.rpartition("/")[2] for one in collect(grace_hours=1).garbage] == ["b" * 32]
    [garbage] = collect().garbage
    assert queries.sql(f"SELECT DISTINCT variant FROM trials WHERE input = '{garbage.path}'") == [
        {"variant": "tone-map"}
    ]
    assert (contents(locate(garbage.path)), catalog_verify().ok) == ({}, True)


def test_verify_fails_an_output_whose_manifests_are_lost(tmp_path, store):
    enhance(dark_folder(tmp_path / "in", 2), tmp_path / "out", model="clahe")
    shutil.rmtree(store / "manifests")
    assert found() == {"out": "unrecorded"}


@pytest.mark.parametrize("moved", ["in", "out", "both"])
def test_what_was_moved_is_adopted_and_nothing_is_redone(tmp_path, tapetum, moved):
    old, new = tmp_path / "old", tmp_path / "new"
    enhance(dark_folder(old / "in", 3), old / "out", model="clahe")
    places = {name: (new if moved in (name, "both") else old) / name for name in ("in", "out")}
    for name, place in places.items():
        os.renames(old / name, place)
    tapetum("catalog", "adopt", *((old, new) if moved == "both" else (old / moved, new / moved)))
    assert enhance(places["in"], places["out"], model="clahe").frames.reused == 3
    assert (catalog_verify().ok, catalog_verify().outputs) == (True, 1)


def test_adopting_goes_by_content(tmp_path, refused):
    enhance(dark_folder(tmp_path / "in", 2), tmp_path / "out", model="clahe")
    assert "none of its files" in refused("catalog", "adopt", tmp_path / "out", tmp_path / "in")
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copy)
    (tmp_path / "copy/0001.png").write_text("mine")
    result = catalog_adopt(tmp_path / "out", tmp_path / "copy")
    assert (result.files, found()) == (1, {"0001.png": "altered"})


@pytest.mark.parametrize("link", [False, True])
def test_a_moved_schedule_is_adopted_whole(fleet, tmp_path, link):
    fleet.upload("a.bag"), fleet.run()
    for name in ("logs", "results"):
        os.renames(tmp_path / name, tmp_path / "disk" / name)
        if link:
            (tmp_path / name).symlink_to(tmp_path / "disk" / name)
        catalog_adopt(tmp_path / name, tmp_path / "disk" / name)
    moved = fleet if link else Fleet(tmp_path, locate(tmp_path / "disk"))
    moved.upload("b.bag")
    assert done(moved.run()) == [("b.bag", "enhance", "done")]
    assert (catalog_verify().ok, catalog_verify().files) == (True, 2)
