"""Real servers and processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import boto3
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


@contextmanager
def seaweedfs(folder):
    """An S3 server with one bucket. Yields the AWS settings that reach it."""
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
        "s3", endpoint_url=url, config=Config(retries={"total_max_attempts": 1})
    )

    def ready():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(4096))

    with (folder / "log").open("w") as log, started(*command, stdout=log, stderr=log, cwd=folder):
        wait_for(ready)
        yield {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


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
