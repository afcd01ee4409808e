"""What is stored must keep its meaning. If one of these fails, a release would redo or refuse users' finished work."""

import json
import os
import shutil

from tapetum.catalog import queries
from tapetum.catalog.manifests import Manifests, Record
from tapetum.catalog.pointer import Pointer
from tapetum.catalog.store import Store
from tapetum.flows import catalog_verify, enhance, report
from tapetum.ops import weights
from tapetum.ops.enhance.compact import Compact
from tapetum.ops.enhance.models import find_model
from tapetum.ops.schedule.config import Config
from tapetum.ops.schedule.recipe import slam_versions
from tapetum.ops.storage import locate
from tests import datasets
from tests.pictures import dark_folder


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


def test_the_columns_of_format_1_are_fixed():
    identity = ("name", "key", "sha256", "size", "version", "run_id", "input", "input_size", "input_version")
    assert Record._fields == (*identity, "frames", "copied", "rejects", "damage")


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
