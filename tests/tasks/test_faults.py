"""A schedule on Ray, while nodes, workers and S3 fail."""

import json
import os
import signal
import subprocess
import time

import pytest

from tapetum.catalog import queries
from tapetum.flows import catalog_verify, enhance
from tapetum.ops.errors import InputError
from tapetum.ops.release import VERSION
from tapetum.ops.storage import locate
from tapetum.tasks import ray_host
from tests import indexes
from tests.fleet import Fleet
from tests.pictures import contents, dark_folder, frames
from tests.services import BUCKET, TAPETUM, SeaweedFS, marked, ray_cluster, ray_node, run_tapetum, started, wait_for

# Imported by every Python process: reading one log kills it, and reading another never returns.
TRAPS = """
import os, sys, time
def trap(event, arguments):
    if event == "open" and str(arguments[0]).endswith("logs/poison.bag"):
        os.kill(os.getpid(), 9)
    if event == "open" and str(arguments[0]).endswith("logs/stuck.bag"):
        time.sleep(600)
sys.addaudithook(trap)
"""


def test_logs_that_kill_or_stall_their_workers_are_set_aside_and_no_others(fleet, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(TRAPS)
    for name in ("a.bag", "poison.bag", "b.bag", "stuck.bag", "c.bag"):
        fleet.upload(name)
    fleet.configure(run="stall_minutes = 0.1")
    command = ("reprocess", fleet.file, "--no-prefect", "--json")
    result = json.loads(run_tapetum(*command, code=3, PYTHONPATH=str(tmp_path)).stdout)
    assert (set(fleet.results()), result["frames"]) == ({"a.bag", "b.bag", "c.bag"}, frames(12, written=12))
    assert "worker died" in result["set_aside"]["poison.bag"]
    assert "no progress for 6 s" in result["set_aside"]["stuck.bag"]
    assert fleet.run().outcomes == []


def test_every_frame_is_done_once_though_a_node_is_lost_and_s3_goes_away(tmp_path, weed, monkeypatch):
    (tmp_path / "s3").mkdir()
    with SeaweedFS(tmp_path / "s3") as server, ray_cluster(cpus=1, gpus=0) as address, ray_node(address) as node:
        for name, value in server.settings.items():
            monkeypatch.setenv(name, value)
        fleet = Fleet(tmp_path, home := locate(f"s3://{BUCKET}"))
        for number in range(3):
            fleet.upload(f"{number}.bag", number, count=8, height=96, width=128)
        tables = '[enhance]\nmodel = "clahe"\n[index]\nmodel = "none"'
        fleet.configure(tables, f'store = "{home}/store"', "shard_frames = 2")
        monkeypatch.setenv("RAY_ADDRESS", address)

        def parts():
            time.sleep(0.1)
            return sum("/pending/" in entry.name for entry in fleet.output.walk())

        with started(*TAPETUM, "reprocess", fleet.file, "--no-prefect", "--json", stdout=subprocess.PIPE) as driver:
            wait_for(lambda: parts() >= 2)
            for process in [*node.children(recursive=True), node]:
                process.kill()
            wait_for(lambda: parts() >= 6)
            server.__exit__()
            time.sleep(30)
            server.__enter__()
            result = json.loads(driver.communicate(timeout=300)[0])
        monkeypatch.delenv("RAY_ADDRESS")

        assert (result["status"], result["frames"]) == ("done", frames(24, written=24))
        workers = queries.show("latest", store=home / "store")["workers"]
        assert sorted(worker.get("lost", False) for worker in workers) == [False, True]
        names = indexes.names(locate(result["current"]["index"]))
        assert (len(names), len(set(names))) == (24, 8)
        enhance(fleet.source, tmp_path / "plain", model="clahe")
        assert fleet.results() == contents(tmp_path / "plain")
        assert catalog_verify(store=home / "store").ok


def test_a_worker_with_another_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(ray_host, "VERSION", "99.1")
    with pytest.raises(InputError, match=rf"its Tapetum is {VERSION}, and this one is 99.1; install the same"):
        enhance(dark_folder(tmp_path / "in", 1), tmp_path / "out", model="clahe", executor="ray")
    assert not contents(tmp_path / "out")


def test_ctrl_c_leaves_no_process_of_ray_or_prefect_behind(fleet, tmp_path):
    fleet.upload("a.bag", count=24, height=400, width=600)
    fleet.configure("[enhance]", run="shard_frames = 1")
    options = {"env": os.environ | {"MARK": str(tmp_path)}, "stderr": subprocess.PIPE, "start_new_session": True}
    with started(*TAPETUM, "reprocess", fleet.file, **options) as driver:
        wait_for(lambda: any(fleet.output.path.glob("enhanced/*/.tapetum-parts/*/*")), seconds=240)
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        _, printed = driver.communicate(timeout=90)
        assert (driver.returncode, "Traceback" in printed) == (130, False), printed
        wait_for(lambda: not marked(tmp_path), seconds=15)
    assert queries.show("latest")["status"] == "interrupted"
    assert fleet.run(executor="local").logs == {"total": 1, "done": 1}
