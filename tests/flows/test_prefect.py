import json
import sqlite3
from contextlib import closing

import httpx

from tapetum.catalog import queries
from tapetum.flows.prefect_session import embedded_server
from tests.pictures import dark_folder, load
from tests.services import marked, run_tapetum, wait_for


def test_the_demo_is_a_recorded_flow_on_ray_that_leaves_nothing_running(tmp_path, prefect_home):
    done = run_tapetum("demo", tmp_path / "demo", "--json", MARK=str(tmp_path))
    result = json.loads(done.stdout)
    raw, enhanced = (result["slam"]["variants"][name] for name in ("raw", "enhanced"))
    assert raw["coverage"] < 0.5
    assert (enhanced["coverage"] > 0.95, enhanced["ate_rmse_m"] < 0.05) == (True, True)
    assert load(result["picture"]).shape == (720, 1440, 3)

    runs = queries.ls(store=result["store"])["runs"]
    assert [(run["command"], run["status"], run["executor"]) for run in runs] == [
        ("slam run", "done", "ray"),
        ("enhance", "done", "ray"),
    ]
    with closing(sqlite3.connect(prefect_home / "prefect.db")) as database:
        for run, steps in zip(runs, ["survey enhance trials plot", "plan process record"], strict=True):
            flows = database.execute("SELECT state_type FROM flow_run WHERE id = ?", [run["flow_run_id"]]).fetchall()
            query = "SELECT name, state_type FROM task_run WHERE flow_run_id = ?"
            tasks = {name.split("-")[0]: state for name, state in database.execute(query, [run["flow_run_id"]])}
            assert (flows, tasks) == ([("COMPLETED",)], dict.fromkeys(steps.split(), "COMPLETED"))
    wait_for(lambda: not marked(tmp_path), seconds=20)


def test_any_job_is_a_flow_when_a_server_is_named(tmp_path):
    source = dark_folder(tmp_path / "in", 2)
    with embedded_server() as url:
        run_tapetum("enhance", source, tmp_path / "out", "--model", "clahe", PREFECT_API_URL=url)
        failed = run_tapetum("enhance", tmp_path / "missing", tmp_path / "out", code=2, PREFECT_API_URL=url)
        runs = [httpx.get(f"{url}/flow_runs/{run['flow_run_id']}").json() for run in queries.ls()["runs"]]
    assert [run["state_type"] for run in runs] == ["FAILED", "COMPLETED"]
    assert len(failed.stderr.splitlines()) == 1

    gone = run_tapetum("enhance", source, tmp_path / "out", code=1, PREFECT_API_URL=url)
    assert gone.stderr.startswith("tapetum: PREFECT_API_URL: the server does not answer")


def test_the_demo_leaves_a_users_folder_alone(tmp_path, refused):
    assert "did not write" in refused("demo", dark_folder(tmp_path / "mine", 1))
