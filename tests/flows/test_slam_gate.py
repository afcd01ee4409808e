import json
from xml.etree import ElementTree

import pytest

from tapetum.catalog import queries
from tapetum.flows import slam_gate, slam_promote, slam_run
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
