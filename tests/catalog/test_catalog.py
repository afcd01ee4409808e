import subprocess
import sys
from contextlib import ExitStack

import pytest

from tapetum.catalog import queries
from tapetum.catalog.manifests import Manifests
from tapetum.catalog.store import Store
from tapetum.catalog.tables import Catalog
from tapetum.flows import enhance
from tapetum.ops.enhance.models import find_model
from tapetum.ops.storage import locate
from tests.pictures import contents, dark, dark_folder, save
from tests.services import TAPETUM, started


def test_a_run_is_recorded_in_full(tmp_path, store, tapetum):
    source = dark_folder(tmp_path / "it's in", 3)
    (source / "'; DROP TABLE runs; --\x1b[2J.png").touch()
    run_id = enhance(source, tmp_path / "out").run_id

    run = tapetum("catalog", "show", run_id[:-2], "--json").json
    assert (run["status"], run["total"], run["written"], run["rejected"]) == ("partial", 4, 3, 1)
    assert run["weights_sha256"] == find_model("compact").sha256
    assert (store / f"weights/{run['weights_sha256']}.safetensors").read_bytes() == find_model("compact").weights
    assert run["settings"]["layout"] == "same"
    assert run["metrics"]["brightness.after"] > 3 * run["metrics"]["brightness.before"]
    assert run["metrics"]["seconds.model"] > 0
    assert run["rejects"] == [{"name": "'; DROP TABLE runs; --\x1b[2J.png", "reason": "the file is empty or missing"}]
    assert "--\\x1b[2J.png" in tapetum("catalog", "show", "latest").out
    assert run_id in tapetum("catalog", "ls").out
    query = "SELECT command, reason FROM runs JOIN rejects USING (run_id)"
    assert tapetum("catalog", "sql", query, "--json").json["rows"][0]["command"] == "enhance"


def test_a_data_set_gets_a_new_version_only_when_it_changes(tmp_path):
    source, out = dark_folder(tmp_path / "it's in", 2), tmp_path / "out"
    enhance(source, out, model="clahe")
    enhance(source, out, model="clahe")
    save(source / "more.png", dark())
    enhance(source, out, model="clahe")
    for path in (source, out):
        first, second, third = (row["version"] for row in queries.show(str(path))["versions"])
        assert first == second != third
    assert {(row["versions"], row["frames"]) for row in queries.ls()["datasets"]} == {(2, 3)}


def test_lineage_leads_from_a_file_or_data_set_back_through_every_run(tmp_path, tapetum, refused):
    first = enhance(dark_folder(tmp_path / "in", 2), tmp_path / "middle", model="clahe")
    second = enhance(tmp_path / "middle", tmp_path / "out", model="tone-map")
    for what in (tmp_path / "out/0001.png", tmp_path / "out", second.run_id):
        chain = tapetum("catalog", "lineage", what, "--json").json["lineage"]
        assert [step["run_id"] for step in chain] == [second.run_id, first.run_id]
    assert str(tmp_path / "in/0001.png") in tapetum("catalog", "lineage", tmp_path / "out/0001.png").out
    save(tmp_path / "out/0001.png", dark())
    assert "as it now is" in refused("catalog", "lineage", tmp_path / "out/0001.png")


def test_mistakes_are_one_line(tmp_path, store, tapetum, refused):
    assert tapetum("catalog", "ls", "--json").json == {"runs": [], "datasets": []}
    assert "no catalog here yet" in refused("catalog", "sql", "SELECT 1")
    refused("enhance", tmp_path / "missing", tmp_path / "out")
    assert queries.show("latest")["status"] == "failed"
    assert "the tables are runs" in refused("catalog", "sql", "SELECT * FROM nothing")
    assert "no such run" in refused("catalog", "show", "x' OR 1=1 --")
    refused("catalog", "sql", "DELETE FROM runs_log")
    assert len(queries.ls()["runs"]) == 1
    (store / "tapetum.json").write_text('{"format": 2}')
    assert "later release" in refused("catalog", "ls")


_APPENDER = """
import sys
from tapetum.catalog.store import Store
from tapetum.catalog.tables import Catalog
catalog = Catalog(Store.at(sys.argv[1]))
catalog.create()
for step in range(26):
    catalog.append("metrics", [{"run_id": sys.argv[2], "name": "step", "value": step}])
"""


@pytest.mark.parametrize("where", ["store", "s3"])
def test_writers_racing_on_a_new_store_lose_no_rows(where, request):
    store = str(request.getfixturevalue(where))
    writers = [subprocess.Popen([sys.executable, "-c", _APPENDER, store, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    Catalog(Store.at(store)).append("metrics", [{"run_id": "a", "name": "step", "value": 0}])  # a retried commit
    assert queries.sql("SELECT count(*) AS n FROM metrics", store=store) == [{"n": 104}]


def test_runs_at_once_are_all_recorded(tmp_path):
    source = dark_folder(tmp_path / "in", 20)
    with ExitStack() as stack:
        runs = [
            stack.enter_context(started(*TAPETUM, "enhance", source, tmp_path / name, "--model", "clahe"))
            for name in ("one", "one", "two")
        ]
        assert [run.wait() for run in runs] == [0] * 3
    assert sorted(run["written"] for run in queries.ls()["runs"]) == [0, 20, 20]
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_many_manifests_are_merged_and_nothing_is_forgotten(tmp_path, store):
    source = dark_folder(tmp_path / "in", 40)
    enhance(source, tmp_path / "out", model="clahe", shard_frames=1)
    manifests = Manifests(Store.at(store).manifests(locate(tmp_path / "out")))
    assert len(list(manifests.folder.walk())) == 1
    assert enhance(source, tmp_path / "out", model="clahe").frames.reused == 40
