import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest

from tapetum.catalog import lease, queries
from tapetum.catalog.lease import Lease
from tapetum.flows import catalog_verify, enhance, index_build, index_info
from tapetum.flows.orchestration import orchestrate
from tapetum.flows.reprocessing import open_config, run_schedule
from tapetum.ops.describe import fit
from tapetum.ops.enhance import models
from tapetum.ops.errors import InputError, RecordingError, TapetumError
from tapetum.ops.index import creation
from tapetum.ops.index.versions import latest
from tapetum.ops.options import ReprocessOptions
from tapetum.ops.schedule import recipe
from tapetum.ops.sources.logs.recording import LogReader, LogRecording
from tapetum.ops.storage import locate
from tapetum.tasks.steps import no_progress
from tests import indexes, logs, slam
from tests.fleet import Fleet, done
from tests.pictures import contents, dark_folder, frames

BOTH = '[enhance]\nmodel = "clahe"\n[index]\nmodel = "none"'
SETTLING = 'executor = "local"'


def test_every_kind_of_log_comes_out_as_enhance_makes_it_and_is_then_left_unopened(fleet, tmp_path, monkeypatch):
    fleet.upload("robot 1/a.bag")
    logs.write_log(fleet.source.path / "robot 2", "ros2-sqlite3", logs.robot(5))
    slam.small_sequence(fleet.source.path / "robot 2/walk", 6)
    dark_folder(fleet.source.path / "stills", 3)
    result = fleet.run()
    assert (result.logs, asdict(result.frames)) == ({"total": 4, "done": 4}, frames(18, written=18))
    enhance(fleet.source, tmp_path / "plain", model="clahe")
    assert fleet.results() == contents(tmp_path / "plain")
    assert Path(result.report).stat().st_size > 10_000

    monkeypatch.setattr(LogRecording, "survey", None)
    again = fleet.run()
    assert (again.outcomes, asdict(again.frames), again.report) == ([], frames(18, reused=18), None)


def test_late_changed_and_deleted_things_are_done_and_the_dry_run_says_why(fleet, tapetum, store):
    fleet.upload("b.bag"), fleet.upload("c.bag"), fleet.upload("d.bag")
    first = fleet.run(dry_run=True)
    assert all(one.seconds > 0 and one.bytes_written == one.bytes_read for one in first.plan)
    assert (list(store.iterdir()), fleet.output.path.exists()) == ([], False)
    fleet.run()
    fleet.upload("a.bag", 1), fleet.upload("b.bag", 2, count=8)
    (fleet.enhanced / "c.bag").delete()
    plan = {one["log"]: one for one in tapetum("reprocess", fleet.file, "--dry-run", "--json").json["plan"]}
    assert {log: one["why"]["enhance"] for log, one in plan.items()} == {
        "a.bag": "new",
        "b.bag": "it has changed",
        "c.bag": "its result is missing or altered",
    }
    assert plan["b.bag"]["seconds"] > 1.5 * plan["a.bag"]["seconds"] > 0
    assert "to write, in about" in tapetum("reprocess", fleet.file, "--dry-run").out
    assert asdict(fleet.run().frames) == frames(20, written=16, reused=4)


def test_a_log_waits_while_it_is_uploaded_and_is_salvaged_if_that_never_ends(fleet, tapetum):
    fleet.configure(run=SETTLING)
    whole = fleet.upload("whole.bag", count=12)
    for name, length in (("slow.bag", len(whole) * 2 // 3), ("begun.bag", 5)):
        (fleet.source / name).write(whole[:length])
    (slam.small_sequence(fleet.source.path / "walk", 4) / "rgb/1000.300000.png").unlink()
    assert fleet.run().logs == {"total": 4, "done": 1, "uploading": 3}
    assert set(fleet.results()) == {"whole.bag"}

    (fleet.source / "begun.bag").write(whole)
    assert fleet.run().logs == {"total": 4, "done": 2, "uploading": 2}
    fleet.configure()
    result = tapetum("reprocess", fleet.file, "--no-prefect", "--json", code=3).json
    assert result["logs"] == {"total": 4, "done": 2, "partial": 2}
    assert fleet.run().status == "done"


def test_bad_logs_are_set_aside_with_the_reason_and_the_rest_go_on(fleet, tapetum):
    fleet.upload("good.bag"), fleet.upload("edited.bag")
    (fleet.source / "junk.bag").write(b"not a bag at all" * 99)
    logs.write_log(fleet.source.path, "bag", [logs.pose("/pose", logs.START, [0, 0, 0, 0, 0, 0, 1])], name="blind")
    result = fleet.run()
    assert (result.status, result.logs) == ("partial", {"total": 4, "done": 2, "set aside": 1, "skipped": 1})
    quiet = tapetum("reprocess", fleet.file, "--no-prefect")
    assert "set aside: junk.bag" in quiet.err

    (fleet.enhanced / "edited.bag").write(b"mine")
    assert "not as Tapetum wrote it" in fleet.run().set_aside["edited.bag"]
    assert (fleet.enhanced / "edited.bag").read() == b"mine"
    (fleet.enhanced / "edited.bag").delete()
    fleet.upload("junk.bag")
    assert done(fleet.run()) == [("junk.bag", "enhance", "done")]
    assert fleet.run(retry=True).logs == {"total": 4, "done": 3, "skipped": 1}


def test_a_fault_that_is_no_logs_own_fails_the_run_and_sets_nothing_aside(fleet):
    fleet.upload("a.bag")
    fleet.configure(top='topics = ["/camera/imgae"]')
    with pytest.raises(InputError, match=r"no log can be used.*only /camera/image_raw"):
        fleet.run()
    fleet.configure()
    (blocked := locate(fleet.run(dry_run=True).versions["enhance"]) / ".tapetum-parts").write(b"")
    with pytest.raises(TapetumError, match="tapetum-parts"):
        fleet.run()
    blocked.delete()
    assert done(fleet.run()) == [("a.bag", "enhance", "done")]


def test_one_decoding_feeds_both_and_new_weights_redo_only_their_own_stage(fleet, tmp_path, monkeypatch):
    decoded, decode = Counter(), LogReader.decode
    fleet.upload("a.bag", count=3), fleet.upload("b.bag.active", 1, count=2)
    fleet.configure(BOTH)
    with monkeypatch.context() as patch:
        patch.setattr(LogReader, "decode", lambda self, p: decoded.update([p[:2]]) or decode(self, p))
        patch.setattr("tapetum.flows.reporting._add_places", lambda *_: None)
        index = locate(fleet.run().current["index"])
    assert list(decoded.values()) == [1] * 5
    index_build(tmp_path / "plain", fleet.source, model="none")
    assert indexes.names(index) == indexes.names(locate(tmp_path / "plain"))

    (fleet.source.path / "b.bag.active").rename(fleet.source.path / "b.bag")
    fleet.run()
    assert index_info(index).frames == 5
    fleet.configure(BOTH.replace("clahe", "tone-map"))
    assert done(fleet.run()) == [("a.bag", "enhance", "done"), ("b.bag", "enhance", "done")]

    name = indexes.names(index)[-1]
    [step] = queries.lineage(str(index), hit=name)
    assert (step["input"], step["model"], step["command"]) == (str(fleet.source / "a.bag"), "dspformer", "reprocess")
    assert step["weights_sha256"] == fleet.pointer["pins"]["dspformer"]
    with pytest.raises(InputError, match="2 frames are called"):
        queries.lineage(str(index), hit=indexes.names(index)[0])
    assert queries.lineage(str(index), hit=indexes.names(index)[0], source=fleet.source / "b.bag")
    assert catalog_verify().ok
    for part in (index / "parts").path.glob("*.local"):
        part.write_bytes(b"x" + part.read_bytes()[1:])
    assert {problem.problem for problem in catalog_verify().problems} == {"altered"}


def test_a_young_index_is_fitted_on_the_way_and_every_frame_is_there_once(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "YOUNG", 4)
    monkeypatch.setattr(fit, "GROWN", 8)
    for number in range(3):
        fleet.upload(f"{number}.bag", number, count=5, height=96, width=128)
    fleet.configure(BOTH + '\ndescriptor = "dinov2-class"', run='executor = "local"\nshard_frames = 2')
    result = fleet.run()
    assert asdict(result.frames) == frames(15, written=15)
    assert set(Counter(indexes.names(locate(result.current["index"]))).values()) == {3}
    enhance(fleet.source, tmp_path / "plain", model="clahe")
    assert fleet.results() == contents(tmp_path / "plain")


def test_new_weights_are_tried_adopted_and_rolled_back(fleet, tapetum, refused):
    for name in "abcd":
        fleet.upload(f"{name}.bag")
    fleet.run()
    old, command = fleet.pointer["enhanced"], ("reprocess", fleet.file, "--no-prefect", "--json")
    assert "no earlier version" in refused(*command, "--rollback")
    trial = tapetum(*command, "--model", "tone-map", "--sample", 2).json
    assert (trial["logs"], fleet.pointer["enhanced"]) == ({"total": 4, "done": 2, "to do": 2}, old)

    fleet.configure('[enhance]\nmodel = "Tone-Map"')
    assert {one.why["enhance"] for one in fleet.run(dry_run=True).plan} == {"new weights or settings"}
    assert fleet.run().frames.written == 8
    assert str(fleet.enhanced) == trial["versions"]["enhance"]

    tapetum(*command, "--rollback")
    assert fleet.pointer["enhanced"] == old
    fleet.upload("e.bag")
    held = fleet.run()
    assert (done(held), fleet.pointer["enhanced"]) == ([("e.bag", "enhance", "done")], old)
    assert "was rolled back" in held.notes[0]
    assert done(fleet.run(upgrade=True)) == [("e.bag", "enhance", "done")]
    assert str(fleet.enhanced) == trial["versions"]["enhance"]


def test_an_upgrade_of_tapetum_reprocesses_nothing_until_asked(fleet, monkeypatch):
    fleet.upload("a.bag")
    fleet.configure("[enhance]")
    fleet.run()
    first = fleet.results()["a.bag"]
    monkeypatch.setattr(recipe, "find_model", lambda name: models.Model(name, models.find_model("resem").weights))
    fleet.upload("b.bag")
    assert done(fleet.run()) == [("b.bag", "enhance", "done")]
    assert fleet.results()["b.bag"] == first
    assert fleet.run(upgrade=True).frames.written == 8
    assert fleet.results()["b.bag"] != first


def test_a_new_algorithm_redoes_only_the_older_results_and_only_if_asked(fleet, monkeypatch):
    fleet.upload("a.bag")
    fleet.run()
    monkeypatch.setattr(models.Model, "algorithm", 99)
    fleet.upload("b.bag")
    result = fleet.run()
    assert (done(result), "1 logs are from an earlier" in result.notes[-1]) == ([("b.bag", "enhance", "done")], True)
    assert (done(result := fleet.run(upgrade=True)), result.frames.written) == ([("a.bag", "enhance", "done")], 4)
    assert fleet.run(upgrade=True).outcomes == []


def test_an_index_keeps_to_its_algorithm_and_one_from_a_later_release_is_refused(fleet, monkeypatch):
    fleet.configure('[index]\nmodel = "none"\ndescriptor = "dinov2-class"')
    fleet.upload("a.bag", count=1)
    index = fleet.run().current["index"]
    monkeypatch.setattr(creation, "ALGORITHM_VERSION", 2)
    fleet.upload("b.bag", count=1)
    assert (fleet.run().frames.written, index_build(index, fleet.source).frames.reused) == (1, 2)
    assert latest(locate(index)).models.algorithm == 1
    monkeypatch.setattr(creation, "ALGORITHM_VERSION", 0)
    fleet.upload("c.bag", count=1)
    with pytest.raises(InputError, match="later release"):
        fleet.run()


def test_results_that_lack_a_log_do_not_become_current(fleet, monkeypatch):
    fleet.upload("a.bag")
    old = fleet.run().current
    fleet.configure('[enhance]\nmodel = "tone-map"')

    def fail(*_):
        raise RecordingError("a.bag: unreadable")

    monkeypatch.setattr(LogReader, "decode", fail)
    result = fleet.run()
    assert (result.set_aside, result.current) == ({"a.bag": "a.bag: unreadable"}, old)


def test_slam_says_whether_enhancement_helped_and_an_ate_leads_back_to_its_log(fleet, tmp_path):
    walk, orders = slam.small_sequence(fleet.source.path / "walk"), tmp_path / "orders.json"
    orders.write_text(json.dumps([{"share": 0.2}, {"error": 0.02}]))
    command = json.dumps([str(slam.stand_in(tmp_path / "engine", walk, orders)), "{sequence}", "{output}"])
    dark_folder(fleet.source.path / "stills", 1)
    tables = f"[slam]\nrepeats = 1\ncommand = {command}\n[enhance]\n"
    fleet.configure(tables + 'model = "clahe"')
    result = fleet.run()
    assert [one.status for one in result.outcomes if one.log == "stills"] == ["done", "skipped", "skipped"]
    assert "SLAM coverage 20% → 100%" in Path(result.report).read_text()
    assert "command" not in queries.show("latest")["settings"]["slam"]

    fleet.configure(tables)
    result = fleet.run()
    assert [stage for log, stage, _ in done(result) if log == "walk"] == ["enhance", "slam enhanced"]
    assert "SLAM coverage 20% → 100%" in Path(result.report).read_text()
    [step] = queries.lineage(result.run_id, sequence="walk", variant="enhanced")
    assert (step["source"], step["input"], step["model"]) == (str(walk), str(fleet.enhanced / "walk"), "compact")
    assert (step["weights_sha256"], round(step["ate_rmse_m"], 2)) == (fleet.pointer["pins"]["compact"], 0.02)
    assert queries.lineage(str(fleet.enhanced / "walk"))[0]["run_id"] == result.run_id


@pytest.mark.parametrize("where", ["local", "s3"])
def test_overlapping_runs_take_turns_or_skip_and_a_dead_holder_is_passed_over(tmp_path, monkeypatch, request, where):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.5)
    fleet = Fleet(tmp_path, request.getfixturevalue("s3") if where == "s3" else None)
    fleet.upload("a.bag"), fleet.upload("b.bag")
    with ThreadPoolExecutor(3) as pool:
        assert sorted(result.frames.written for result in pool.map(lambda _: fleet.run(), range(3))) == [0, 0, 8]

    def fire():
        config = open_config(fleet.file, None)
        return orchestrate(
            "", {}, lambda s: run_schedule(config, ReprocessOptions(), s, no_progress, patient=False), prefect=False
        )

    (holder := Lease(fleet.output, "run 7")).acquire(print, patient=True)
    with holder.kept():
        assert (fire().status, queries.show("latest")["status"]) == ("skipped", "skipped")
        fleet.configure(run='executor = "local"\nstall_minutes = 0.00001')
        with pytest.raises(TapetumError, match=r"run 7 .* has shown no sign"):
            fire()

    (silent := Lease(fleet.output, "run 8")).acquire(print, patient=True)
    assert fire().status == "done"
    silent.renew()
    with pytest.raises(TapetumError, match="took over"):
        silent.note("frames")


def test_an_output_belongs_to_one_source_and_one_store(fleet, tmp_path, refused):
    fleet.upload("a.bag")
    fleet.run()
    command = ("reprocess", fleet.file, "--no-prefect")
    assert "another store" in refused(*command, "--store", tmp_path / "other")
    shutil.move(fleet.source.path, tmp_path / "moved")
    assert "not a folder" in refused(*command)
    fleet.source = locate(tmp_path / "moved")
    fleet.configure()
    assert "an output of its own" in refused(*command)
