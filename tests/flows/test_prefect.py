import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx

from tapetum.catalog import queries
from tapetum.flows.prefect_session import embedded_server
from tests.pictures import dark_folder
from tests.services import free_ports, marked, run_tapetum, wait_for


def test_the_demo_is_a_recorded_flow_on_ray_that_leaves_nothing_running(tmp_path, prefect_home):
    done = run_tapetum("demo", tmp_path / "demo", "--json", MARK=str(tmp_path))
    result = json.loads(done.stdout)
    raw, enhanced = (one for one in result["run"]["outcomes"] if one["stage"].startswith("slam"))
    assert (raw["coverage"] < 0.5, enhanced["coverage"] > 0.95, enhanced["ate_rmse_m"] < 0.05) == (True, True, True)
    assert abs(result["match"]["number"] - 30) <= 3
    assert (result["skipped"], result["gate"]["verdict"] != "regression") == ([], True)
    page = Path(result["report"]).read_text()
    assert all(f'id="{part}"' in page for part in ("logs", "pictures", "trajectories", "gates", "places", "brightness"))
    assert "1 helped" in page

    runs = [run for run in queries.ls(store=result["store"])["runs"] if run["command"] != "slam promote"]
    assert [(run["command"], run["executor"]) for run in runs] == [("slam gate", "ray"), ("reprocess", "ray")]
    all_steps = ["survey, enhance, trials, plot", "plan, survey, enhance and index, slam, record"]
    with closing(sqlite3.connect(prefect_home / "prefect.db")) as database:
        for run, steps in zip(runs, all_steps, strict=True):
            flows = database.execute("SELECT state_type FROM flow_run WHERE id = ?", [run["flow_run_id"]]).fetchall()
            query = "SELECT name, state_type FROM task_run WHERE flow_run_id = ?"
            tasks = {
                re.sub("(-[0-9a-f]+)+$", "", name): state
                for name, state in database.execute(query, [run["flow_run_id"]])
            }
            assert (flows, tasks) == ([("COMPLETED",)], dict.fromkeys(steps.split(", "), "COMPLETED"))
    wait_for(lambda: not marked(tmp_path), seconds=20)


def test_any_job_is_a_flow_when_a_server_is_named(tmp_path, prefect_url):
    source = dark_folder(tmp_path / "in", 2)
    run_tapetum("enhance", source, tmp_path / "out", "--model", "clahe", PREFECT_API_URL=prefect_url)
    failed = run_tapetum("enhance", tmp_path / "missing", tmp_path / "out", code=2, PREFECT_API_URL=prefect_url)
    runs = [httpx.get(f"{prefect_url}/flow_runs/{run['flow_run_id']}").json() for run in queries.ls()["runs"]]
    assert [run["state_type"] for run in runs] == ["FAILED", "COMPLETED"]
    assert len(failed.stderr.splitlines()) == 1

    gone = run_tapetum(
        "enhance", source, tmp_path / "out", code=1, PREFECT_API_URL=f"http://127.0.0.1:{free_ports(1)[0]}/api"
    )
    assert gone.stderr.startswith("tapetum: PREFECT_API_URL: the server does not answer")


def test_the_demo_leaves_a_users_folder_alone(tmp_path, refused):
    assert "did not write" in refused("demo", dark_folder(tmp_path / "mine", 1))


def test_the_embedded_server_answers_only_its_owner():
    with embedded_server() as api:
        url = f"{api.url}/flows/"
        assert httpx.post(url, json={"name": "a"}).status_code == 401
        assert httpx.post(url, json={"name": "a"}, auth=("tapetum", "")).status_code == 401
        assert httpx.post(url, json={"name": "a"}, auth=tuple(api.password.split(":"))).is_success
    assert len(api.password) > 40


def test_a_server_s_refusal_is_one_line_without_its_password(tmp_path):
    with embedded_server() as api:
        address = api.url.replace("//", "//me:hunter2@")
        source = dark_folder(tmp_path / "in", 1)
        failed = run_tapetum("darken", source, tmp_path / "out", "--exposure", "1/9", code=1, PREFECT_API_URL=address)
    assert failed.stderr == "tapetum: PREFECT_API_URL: the server refused or failed (401); see its log\n"
