"""`catalog verify` and `catalog gc`."""

import os
import shutil

import pytest

from tapetum.catalog import lease, queries
from tapetum.catalog.lease import Lease
from tapetum.catalog.store import Store
from tapetum.flows import catalog_gc, catalog_verify, enhance
from tapetum.ops.errors import InputError, TapetumError
from tapetum.ops.storage import locate
from tapetum.ops.storage.local import _SCRATCH
from tapetum.tasks.run import recorded_run
from tapetum.tasks.stages import transform
from tests.fleet import Fleet, done
from tests.pictures import contents, dark_folder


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
