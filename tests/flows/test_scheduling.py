"""Schedules on a real Prefect server."""

import os
import signal
import subprocess
import sys
import time

import httpx

from tapetum.catalog import queries
from tests.fleet import Fleet
from tests.services import SECRET, TAPETUM, run_tapetum, started, wait_for


def finished(url, deployment):
    query = {"deployments": {"name": {"any_": [deployment]}}, "sort": "EXPECTED_START_TIME_ASC"}
    time.sleep(0.5)
    return [run for run in httpx.post(f"{url}/flow_runs/filter", json=query).json() if run["end_time"]]


def test_a_served_schedule_fires_by_itself_takes_a_late_bag_and_then_does_nothing(s3, tmp_path, prefect_url):
    fleet, store = Fleet(tmp_path, s3), s3 / "store"
    fleet.configure(top=f'name = "served"\nschedule = "* * * * * */15"\nstore = "{store}"', run="workers = 1")
    fleet.upload("early.bag")

    def written():
        runs = queries.ls(store=store, limit=99)["runs"][::-1]
        time.sleep(1)
        return [run for run in runs if run["status"] == "done"]

    environment = os.environ | {"PREFECT_API_URL": prefect_url}
    with started(*TAPETUM, "serve", fleet.file, env=environment, stderr=subprocess.PIPE) as server:
        wait_for(written)
        fleet.upload("late.bag", 1)
        runs = wait_for(lambda: (runs := written())[-1]["reused"] == 8 and runs, seconds=240)
        wait_for(lambda: runs[-1]["flow_run_id"] in {run["id"] for run in finished(prefect_url, "served")})
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
        assert "Traceback" not in server.stderr.read()
    assert [run["written"] for run in runs if run["written"]] == [4, 4]
    assert (runs[-1]["written"], runs[0]["executor"], set(fleet.results())) == (0, "ray", {"early.bag", "late.bag"})

    flows = {run["id"]: run for run in finished(prefect_url, "served")}
    late = [run for run in runs if run["written"]][1]
    assert [flows[run["flow_run_id"]]["auto_scheduled"] for run in (late, runs[-1])] == [True, True]
    query = {"artifacts": {"flow_run_id": {"any_": [late["flow_run_id"]]}, "type": {"any_": ["markdown"]}}}
    [artifact] = httpx.post(f"{prefect_url}/artifacts/filter", json=query).json()
    assert "8 frames: 4 written, 4 reused" in artifact["data"]
    assert SECRET not in str(flows)


def test_a_deployed_schedule_runs_on_a_work_pool_without_its_file(fleet, prefect_url):
    fleet.configure(top='name = "deployed"\nschedule = "0 3 1 1 *"\ntimezone = "Europe/Paris"')
    fleet.upload("a.bag")
    command = ("deploy", fleet.file, "--work-pool", "night")
    assert "no such pool" in run_tapetum(*command, code=2, PREFECT_API_URL=prefect_url).stderr
    httpx.post(f"{prefect_url}/work_pools/", json={"name": "night", "type": "process"}).raise_for_status()
    run_tapetum(*command, PREFECT_API_URL=prefect_url)
    deployment = httpx.get(f"{prefect_url}/deployments/name/tapetum-reprocess/deployed").json()
    assert deployment["schedules"][0]["schedule"].items() >= {"cron": "0 3 1 1 *", "timezone": "Europe/Paris"}.items()

    fleet.file.unlink()
    worker = (sys.executable, "-m", "prefect", "worker", "start", "--pool", "night")
    state = {"state": {"type": "SCHEDULED"}}
    httpx.post(f"{prefect_url}/deployments/{deployment['id']}/create_flow_run", json=state).raise_for_status()
    with started(*worker, env=os.environ | {"PREFECT_API_URL": prefect_url}, cwd=fleet.folder):
        [run] = wait_for(lambda: finished(prefect_url, "deployed"))
    assert (run["state_name"], set(fleet.results())) == ("Completed", {"a.bag"})
