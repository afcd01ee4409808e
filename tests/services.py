"""Real servers and processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import boto3
import httpx
import psutil
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

BUCKET = "tapetum-tests"
KEY, SECRET = "test-access-key", "test-secret-8d1f0c"
TAPETUM = [sys.executable, "-m", "tapetum.cli"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def marked(mark):
    """The living processes that descend from one started with MARK in its environment, orphans included."""
    found = psutil.process_iter(["environ", "status"])
    return [process for process in found if (process.info["environ"] or {}).get("MARK") == str(mark)]


@contextmanager
def started(*command, **options):
    """A process that is killed on exit with its descendants."""
    process = psutil.Popen([str(part) for part in command], text=True, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def run_tapetum(*arguments, code=0, **environment):
    """The command line, in a process of its own."""
    command = [*TAPETUM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, env=os.environ | environment)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


class SeaweedFS:
    """An S3 server with one bucket. It can be stopped, and started again with what it held."""

    def __init__(self, folder):
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self._command = [
            *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"),
            *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        url = f"http://127.0.0.1:{ports['s3.port']}"
        self.settings = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        self._folder, self._running = folder, ExitStack()
        self._client = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=url, config=Config(retries={"total_max_attempts": 1})
        )

    def _ready(self):
        with suppress(BotoCoreError, ClientError):
            if not self._client.list_buckets()["Buckets"]:
                self._client.create_bucket(Bucket=BUCKET)
            return self._client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(4096))

    def __enter__(self):
        log = self._running.enter_context((self._folder / "log").open("a"))
        self._running.enter_context(started(*self._command, stdout=log, stderr=log, cwd=self._folder))
        wait_for(self._ready)
        return self

    def __exit__(self, *_):
        self._running.close()


@contextmanager
def prefect_server(home):
    """`prefect server start`, as users run it. Yields its address."""
    [port], log = free_ports(1), (home / "log").open("w")
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    url = f"http://127.0.0.1:{port}/api"

    def healthy():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    settings = {"PREFECT_HOME": str(home), "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1"}
    with log, started(*command, stdout=log, stderr=log, env=os.environ | settings):
        wait_for(lambda: healthy() or time.sleep(0.3), seconds=300)
        yield url


_CLUSTER = """
import sys, ray
from tapetum.tasks.ray_session import ray_session
with ray_session(num_cpus={cpus}, num_gpus={gpus}):
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


@contextmanager
def ray_cluster(cpus, gpus):
    """A cluster in another process, whose GPUs are only logical. Yields its address."""
    script = _CLUSTER.format(cpus=cpus, gpus=gpus)
    with started(sys.executable, "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().strip()


_NODE = """
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams
settings = RayParams(gcs_address=sys.argv[1], num_cpus=1, node_ip_address="127.0.0.1", object_store_memory=256 << 20,
                     min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0, include_log_monitor=False)
node = Node(settings, head=False)
print("joined", flush=True)
sys.stdin.read()
"""


@contextmanager
def ray_node(address):
    """Another node of one core. Yields the process that all of its own descend from."""
    with started(sys.executable, "-c", _NODE, address, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == "joined"
        yield process
