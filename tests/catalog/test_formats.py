"""What is stored must keep its meaning. If one of these fails, a release would redo or refuse users' finished work."""

import os

from tapetum.catalog.manifests import Manifests, Record
from tapetum.catalog.store import Store
from tapetum.flows import enhance
from tapetum.ops import weights
from tapetum.ops.enhance.compact import Compact
from tapetum.ops.enhance.models import find_model
from tapetum.ops.storage import locate
from tests import datasets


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
