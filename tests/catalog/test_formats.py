"""What is stored must keep its meaning. If one of these fails, a release would redo or refuse users' finished work."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapetum.catalog import queries
from tapetum.catalog.manifests import Manifests, Record
from tapetum.catalog.pointer import Pointer
from tapetum.catalog.store import Store
from tapetum.flows import catalog_verify, enhance, index_build, index_info, index_query, report
from tapetum.ops import weights
from tapetum.ops.enhance.compact import Compact
from tapetum.ops.enhance.models import find_model
from tapetum.ops.frame import Frame
from tapetum.ops.keys import digest
from tapetum.ops.schedule.config import Config
from tapetum.ops.schedule.recipe import slam_versions
from tapetum.ops.sinks.sink import Reject
from tapetum.ops.storage import Entry, locate
from tests import datasets, logs
from tests.catalog import release_0_3 as old
from tests.fleet import CAMERA, done
from tests.pictures import dark_folder, difference, identities

PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
)


def test_the_keys_of_format_1_are_fixed(tmp_path, store, threads):
    (source := tmp_path / "in").mkdir()
    for name in ("a.pgm", "b.pgm"):
        (source / name).write_bytes(b"P5 1 1 255 \x09")
    datasets.write(source / "rgb.txt", ["1.0 a.pgm", "1.1 b.pgm"])
    for file in source.iterdir():
        os.utime(file, ns=(5, 5))
    enhance(source, tmp_path / "out", model="clahe")
    records = Manifests(Store.at(store).manifests(locate(tmp_path / "out"))).read(threads)
    assert (records["a.pgm"][0].key, records["rgb.txt"][0].key) == (
        "048248769a444e912dba0d5f9fcb3d16",
        "863d84c1eef35cef85b0aef636579127",
    )


@given(PLAIN)
def test_plain_values_are_keyed_by_their_literals(value):
    assert digest(value, 1) == hashlib.sha256(repr((value, 1)).encode()).hexdigest()[:32]


def test_files_and_frames_have_a_spelling_of_their_own_and_no_other_class_has_any():
    text = "([Entry(name='é', size=3, version=\"'\")], Frame(name='a', stream='/b', time=5, record_time=None))"
    assert digest([Entry("é", 3, "'")], Frame("a", "/b", 5)) == hashlib.sha256(text.encode()).hexdigest()[:32]
    for value in (Path("a"), np.int64(1), {1}, Reject("a", "b")):
        with pytest.raises(TypeError):
            digest(value)


def test_what_release_0_3_stored_opens_verifies_answers_and_grows_and_is_redone_only_if_asked(s3, tmp_path):
    old.unpack()
    fleet, before = old.schedule(tmp_path), identities(old.HOME)
    assert catalog_verify(store=old.STORE).problems == []
    for output in old.JOBS:
        result = old.run(output)
        assert (result.frames.written, result.frames.reused > 0, "--upgrade" in result.notes[-1]) == (0, True, True)
    assert index_build(old.HOME / "index", old.HOME / "sources/run.bag", store=old.STORE).frames.reused == 3
    assert fleet.run().outcomes == []
    after = identities(old.HOME)
    assert [name for name in before if after.get(name) != before[name] and not name.startswith("store/")] == []
    [hit] = index_query(old.HOME / "index", old.HOME / "sources/run.bag", top=1).results[1].hits
    assert (hit.number, hit.score) == (1, pytest.approx(1, abs=0.01))
    assert (
        "frames"
        in report(
            queries.ls(store=old.STORE, limit=99)["runs"][-1]["run_id"], tmp_path / "a.html", store=old.STORE
        ).summary[0]
    )

    version, pins, first = fleet.pointer["enhanced"], fleet.pointer["pins"], fleet.results()["first.bag"]
    fleet.upload("second.bag", count=2)
    assert done(fleet.run()) == [("second.bag", "enhance", "done"), ("second.bag", "index", "done")]
    assert (fleet.pointer["enhanced"], index_info(fleet.output / fleet.pointer["index"]).frames) == (version, 4)
    kept, made = (logs.pixels_of(fleet.enhanced / name, CAMERA) for name in ("first.bag", "second.bag"))
    assert difference(np.array(kept), np.array(made)).mean() < 8  # 0.3.0 merged parts of these unrelated frames
    assert fleet.pointer["pins"] == pins
    assert fleet.results()["first.bag"] == first

    upgraded = old.run("every-kind", upgrade=True)
    assert (upgraded.frames.reused, old.run("every-kind", upgrade=True).frames.written) == (0, 0)
    assert done(fleet.run(upgrade=True)) == [("first.bag", "enhance", "done"), ("second.bag", "enhance", "done")]
    assert catalog_verify(store=old.STORE).problems == []


def test_the_columns_of_a_manifest_are_fixed():
    identity = ("name", "key", "sha256", "size", "version", "run_id", "input", "input_size", "input_version")
    assert Record._fields == (*identity, "frames", "copied", "rejects", "damage", "algorithm")


def test_compact_weights_without_the_merging_input_still_load_and_are_not_given_merged_frames(tmp_path):
    (file := tmp_path / "old.safetensors").write_bytes(weights.dump(Compact(), "compact", {"widths": [16, 32, 48]}, {}))
    model = find_model(file)
    assert model.identity() == {"enhance": 1, "model": model.sha256}
    assert model.network().state_dict()["refiner.modulation.0.weight"].shape == (32, 18)


def test_a_store_from_before_schedules_answers_every_query_and_takes_one(fleet, tmp_path, store):
    enhance(dark_folder(tmp_path / "in", 2), tmp_path / "out", model="clahe")
    shutil.rmtree(store / "catalog/samples")
    assert {table.name for table in (store / "catalog").iterdir()}.isdisjoint({"logs", "samples"})
    assert queries.sql("SELECT count(*) AS n FROM logs JOIN samples USING (run_id)") == [{"n": 0}]
    assert (catalog_verify().files, report("latest", tmp_path / "page.html").summary[0][:8]) == (2, "2 frames")
    fleet.upload("a.bag")
    assert fleet.run().status == "done"


def test_the_versions_and_pointer_of_schedule_format_1_are_fixed(tmp_path):
    enhancing = {"model": {"name": "compact", "sha256": "ab"}, "temporal": "auto", "topics": ["camera"]}
    indexing = {
        "descriptor": {"name": "dinov2-vlad"},
        "model": None,
        "local_features": True,
        "topics": [],
        "poses": None,
    }
    stored = {"format": 1, "source": "/logs", "run_id": "1", "recipe": {"enhance": enhancing, "index": indexing}}
    (tmp_path / "current.json").write_text(json.dumps(stored))
    recipe = Pointer.read(locate(tmp_path)).recipe
    config = Config(source="a", output="b", slam={"repeats": 2, "engine": "orbslam3"})
    assert [*recipe.versions.values(), *slam_versions(config, recipe).values()] == [
        "enhanced/57163db84fe6",
        "index/eb8791a14e88",
        "slam/65418e521f31",
    ]
