import json
from xml.etree import ElementTree

import pytest

from tapetum.catalog import queries
from tapetum.flows import slam_gate, slam_promote, slam_run
from tapetum.ops.slam.engines.engine import SetupError
from tests.pictures import contents
from tests.slam import small_sequence, stand_in

NAME = "<script>|'; DROP--"
SUITE = f"""
variants = ["raw"]
command = ["{{here}}/slam", "{{sequence}}", "{{output}}"]
max_repeats = 10

[[sequence]]
name = "{NAME}"
path = "data/seq"
"""


@pytest.fixture
def order(tmp_path):
    return lambda *orders: (tmp_path / "orders.json").write_text(json.dumps(orders))


@pytest.fixture
def suite(tmp_path, order):
    stand_in(tmp_path / "slam", small_sequence(tmp_path / "data/seq"), tmp_path / "orders.json")
    order({})
    (tmp_path / "suite.toml").write_text(SUITE)
    return tmp_path / "suite.toml"


@pytest.fixture
def gate(suite, tapetum, tmp_path):
    slam_promote(slam_run(suite, workers=1).run_id)

    def call(code):
        result = tapetum(
            "slam", "gate", suite, "--report", tmp_path / "report", "--workers", 1, "--json", code=code
        ).json
        return result, ElementTree.parse(tmp_path / "report/junit.xml").find("testsuite")

    return call


def test_an_unchanged_engine_passes_on_fresh_trials(gate, tmp_path):
    result, junit = gate(0)
    assert (result["verdict"], result["cases"][0]["repeats"]) == ("pass", 5)
    assert queries.sql("SELECT count(*) AS n FROM trials") == [{"n": 10}]
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("1", "0", "0")
    assert junit.find("testcase").get("classname") == NAME
    summary = (tmp_path / "report/summary.md").read_text()
    assert summary.startswith("# SLAM gate: pass")
    assert "<script>" not in summary
    assert summary.splitlines()[4].count("|") == 8


@pytest.mark.parametrize(
    ("orders", "cause"),
    [
        ({"share": 0.1, "error": 1e-4}, "covered under 95%"),
        ({"every": 10, "error": 1e-4}, "covered under 95%"),
        ({"crash": True}, "5 of 5 trials failed"),
        ({"error": 0.015}, "the error went from"),
    ],
)
def test_regressions(gate, order, orders, cause):
    order(orders)
    result, junit = gate(4)
    assert result["verdict"] == "regression"
    assert cause in junit.find("testcase/failure").get("message")


def test_repeats_are_added_while_it_is_unsure(gate, order):
    order({"crash": True}, {})
    assert [(case["verdict"], case["repeats"]) for case in gate(0)[0]["cases"]] == [("pass", 10)]
    order(*[{"crash": True}] * 3, {})
    result, junit = gate(5)
    assert (result["verdict"], junit.get("errors")) == ("inconclusive", "1")


def test_a_newer_baseline_replaces_the_older(gate, order, tapetum):
    order({"error": 0.02})
    gate(4)
    assert tapetum("slam", "promote", "latest", "--json").json["verdict"] == "promoted"
    gate(0)


def test_a_broken_set_up_is_exit_1_and_never_leaves_a_green_report(gate, suite, tmp_path):
    gate(0)
    truth = tmp_path / "data/seq/groundtruth.txt"
    for damage, cause in [
        (lambda: truth.write_text(truth.read_text().replace(" 0.", " 1.", 1)), "not the baseline's"),
        (lambda: suite.write_text('baseline = "other"' + SUITE), "has no trials of it"),
        ((tmp_path / "slam").unlink, "no such program"),
        (lambda: suite.write_text(SUITE.replace("data/seq", "gone")), "no such file or folder"),
        (lambda: suite.write_text("tolerence = 0.2" + SUITE), "unknown key tolerence; the nearest is tolerance"),
        (lambda: suite.write_text('repeats = "many"' + SUITE), "repeats: 'many' is of the wrong type"),
        (lambda: suite.write_text("[[["), "not TOML"),
    ]:
        damage()
        result, junit = gate(1)
        assert cause in result["error"]
        assert junit.get("errors") == "1"


def test_promotion_is_refused_without_evidence(suite, order, refused):
    assert "--repeats 5" in refused("slam", "promote", slam_run(suite, repeats=2, workers=1).run_id)
    order({"share": 0})
    assert "never tracked" in refused("slam", "promote", slam_run(suite, workers=1).run_id)
    assert "not a finished" in refused("slam", "promote", "1999")
    assert not queries.sql("SELECT * FROM baselines")


def test_a_baseline_in_a_store_on_s3(suite, s3):
    slam_promote(slam_run(suite, workers=1, store=s3).run_id, store=s3)
    assert slam_gate(suite, workers=1, store=s3).verdict == "pass"


@pytest.mark.parametrize("name", ["summary.md", "junit.xml", "plot"])
def test_a_report_replaces_an_earlier_one_and_never_the_user_s_files(gate, suite, tmp_path, tapetum, name):
    gate(0), gate(0)
    file = next((tmp_path / "report").glob("*.png" if name == "plot" else name))
    file.write_text("mine")
    assert "would be replaced" in tapetum("slam", "gate", suite, "--report", tmp_path / "report", code=1).err
    assert file.read_text() == "mine"


def run_command(tmp_path, command):
    (file := tmp_path / "own.toml").write_text(
        f'variants = ["raw"]\nrepeats = 2\ncommand = {json.dumps(command)}\n[[sequence]]\npath = "data/seq"'
    )
    return slam_run(file, workers=1)


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-xc", "true --token=SEKRET123; : > {output}"],
        ["sh", "-xc", "nosuch --key SEKRET123 {output}"],
        ["TOKEN=SEKRET123", "true", "{output}"],
        ["my_slam https://me:SEKRET123@127.0.0.1 {output}"],
    ],
)
def test_a_token_in_the_command_reaches_no_log_message_or_table(suite, tmp_path, store, command):
    try:
        said = str(run_command(tmp_path, command))
    except SetupError as error:
        said = str(error)
    said += str(queries.sql("SELECT * FROM runs_log")) + "".join(log.read_text() for log in store.rglob("*.log"))
    assert ("SEKRET123" in said, "***" in said) == (False, True)


def test_a_program_that_writes_into_its_sequence_spoils_neither_the_source_nor_the_next_trial(suite, tmp_path, store):
    before = contents(tmp_path / "data")
    run_command(tmp_path, ["sh", "-c", "cd {sequence}/rgb; cat * | wc -c; for f in *; do : > $f; done; : > {output}"])
    [size] = {int(log.read_text()) for log in store.rglob("engine.log")}
    assert (contents(tmp_path / "data"), size > 0) == (before, True)
