import json
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from botocore.httpsession import URLLib3Session

from tapetum.catalog import queries
from tapetum.flows import enhance
from tapetum.tasks.placement import fill
from tests.fleet import bag_bytes
from tests.pictures import contents, dark_folder, frames
from tests.services import TAPETUM, ray_cluster, run_tapetum, started, wait_for

COUNT = 48


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A source that takes some seconds, and what an undisturbed run in this process makes of it."""
    folder = tmp_path_factory.mktemp("job")
    enhance(dark_folder(folder / "in", COUNT, height=400, width=600), folder / "out", store=folder / "store")
    return folder / "in", contents(folder / "out")


def under_way(job, out, executor):
    command = ("enhance", job[0], out, "--executor", executor, "--shard-frames", 4, "--json")
    return started(*TAPETUM, *command, stdout=subprocess.PIPE)


@pytest.mark.parametrize(
    ("executor", "blow", "status"),
    [
        ("local", signal.SIGKILL, "running"),
        ("ray", signal.SIGKILL, "running"),
        ("local", signal.SIGHUP, "interrupted"),
        ("ray", signal.SIGTERM, "interrupted"),
        ("local", signal.SIGINT, "interrupted"),
    ],
)
def test_a_killed_driver_is_finished_by_the_same_command(job, tmp_path, executor, blow, status):
    with under_way(job, out := tmp_path / "out", executor) as driver:
        wait_for(lambda: any(out.glob("*.png")))
        family = driver.children(recursive=True)
        agents = [member for member in family if "Agent" in " ".join(member.cmdline())[:30]]
        driver.send_signal(blow)
        assert driver.wait() == (-9 if blow == signal.SIGKILL else 130)
        psutil.wait_procs([member for member in family if member not in agents], timeout=20)
        assert {member for member in family if member.is_running() and member.status() != "zombie"} <= set(agents)
        for agent in agents:  # Ray's two idle helpers would wait a minute before leaving
            with suppress(psutil.NoSuchProcess):
                agent.kill()
    result = enhance(job[0], out)
    assert 0 < result.frames.reused < COUNT
    assert contents(out) == job[1]
    assert [run["status"] for run in queries.ls()["runs"]] == ["done", status]


def test_a_killed_worker_costs_nothing_and_ray_gives_the_same_bytes(job, tmp_path):
    with under_way(job, out := tmp_path / "out", "ray") as driver:
        wait_for(lambda: any(out.glob("*.png")))
        for child in driver.children(recursive=True):
            if "ray::TapetumWorker" in " ".join(child.cmdline()):
                child.kill()
        result = json.loads(driver.communicate()[0])
    assert result["frames"] == frames(COUNT, written=COUNT)
    assert result["metrics"]["retries"] >= 1
    assert contents(out) == job[1]


def test_actors_take_the_gpus_of_the_cluster_at_ray_address(tmp_path):
    source = dark_folder(tmp_path / "in", 8)
    command = ("enhance", source, tmp_path / "out", "--executor", "ray", "--shard-frames", 1, "--model", "clahe")
    with ray_cluster(cpus=2, gpus=2) as address:
        run_tapetum(*command, RAY_ADDRESS=address)
    workers = queries.show("latest")["workers"]
    assert workers
    assert all(len(worker["gpus"]) == 1 for worker in workers)
    assert len({str(worker["gpus"]) for worker in workers}) == len(workers)
    assert len(contents(tmp_path / "out")) == 8

    (tmp_path / "out/0000.png").unlink()
    [line] = run_tapetum(*command, code=1, RAY_ADDRESS=address).stderr.splitlines()
    assert "check RAY_ADDRESS" in line


@pytest.mark.parametrize(
    ("nodes", "device", "expected"),
    [
        ([{"CPU": 2}, {"CPU": 1}], "auto", [(1, 0)] * 3),
        ([{"CPU": 16, "GPU": 1}, {"CPU": 64}], "auto", [(4, 0.25)] * 4),
        ([{"CPU": 12, "GPU": 1}], "auto", [(4, 0.3333)] * 3),
        ([{"CPU": 4, "GPU": 2}], "auto", [(2, 1)] * 2),
        ([{"CPU": 2, "GPU": 2}], "cpu", [(1, 0)] * 2),
        ([{}], "cuda", [(1, 1)]),
    ],
)
def test_placement_fills_the_cluster_and_no_more(nodes, device, expected):
    assert [(share["num_cpus"], share["num_gpus"]) for share, _ in fill(nodes, device)] == expected


def test_from_s3_to_s3_the_logs_do_not_pass_through_the_driver(tmp_path, s3, monkeypatch):
    logs = [bag_bytes(tmp_path, seed, 24, height=240, width=320) for seed in range(2)]
    for number, data in enumerate(logs):
        (s3 / f"in/{number}.bag").write(data)
    send, passed = URLLib3Session.send, []

    def counted(session, request):
        response = send(session, request)
        sides = [request] if request.method == "HEAD" else [request, response]
        passed.extend(int(side.headers.get("Content-Length", 0)) for side in sides)
        return response

    with monkeypatch.context() as patch:
        patch.setattr(URLLib3Session, "send", counted)
        result = enhance(s3 / "in", s3 / "out", model="clahe", executor="ray", store=s3 / "store")
    assert (result.frames.written, sorted(contents(s3 / "out"))) == (48, ["0.bag", "1.bag"])
    assert 0 < sum(passed) < 0.05 * sum(map(len, logs))
