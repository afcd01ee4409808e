import json
import os
import secrets
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings

from tapetum.cli.main import run
from tapetum.flows import prefect_session
from tapetum.ops.storage import locate
from tapetum.ops.threads import Threads
from tapetum.tasks import ray_session
from tests import services
from tests.fleet import Fleet

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may reach the user's services, or anything beyond loopback.
for name in list(os.environ):
    if name.startswith(("AWS_", "PREFECT_", "RAY_", "TAPETUM_")):
        del os.environ[name]
os.environ |= ray_session.QUIET | ray_session.PRIVATE | prefect_session.QUIET
os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))  # the backbone is downloaded once
os.environ |= {
    "RAY_AUTH_MODE": "token",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@pytest.fixture(scope="session", autouse=True)
def prefect_home(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PREFECT_HOME"] = str(home := tmp_path_factory.mktemp("prefect"))
    return home


@pytest.fixture(autouse=True)
def store(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TAPETUM_STORE", str(path := tmp_path_factory.mktemp("store")))
    return path


@pytest.fixture(autouse=True)
def one_torch_thread():
    """OpenMP's threads spin, and crawl when anything else wants a core."""
    torch.set_num_threads(1)


@pytest.fixture
def threads():
    with Threads(2) as threads:
        yield threads


@pytest.fixture
def tapetum(capfd):
    """The command line, in this process."""

    def call(*arguments, code=0):
        capfd.readouterr()
        try:
            returned = run([str(argument) for argument in arguments])
        except SystemExit as stop:
            returned = stop.code
        out, err = capfd.readouterr()
        assert returned == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments else None)

    return call


@pytest.fixture
def refused(tapetum):
    """The one line with which a command fails."""

    def call(*arguments, code=2):
        [line] = tapetum(*arguments, code=code).err.splitlines()
        return line

    return call


def needs(program, advice):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs `{program}` on PATH: {advice}")


@pytest.fixture(scope="session")
def weed():
    needs("weed", "micromamba create -p DIR -c conda-forge seaweedfs")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, weed):
    with services.SeaweedFS(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server.settings


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    with services.prefect_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new, empty prefix."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return locate(f"s3://{services.BUCKET}/{secrets.token_hex(4)}")


@pytest.fixture(scope="session")
def real_data():
    """Public data sets that cannot be shipped; docs/development.md says where they go."""
    if not (path := Path(__file__).parents[2] / "shared" / "data").is_dir():
        pytest.skip("no real data beside the checkout")
    return path


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)
