import json
import os
import re
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tapetum.ops.schedule.config import Config
from tapetum.ops.storage import locate
from tests.conftest import needs

INFRA = Path(__file__).parents[1] / "infra"
SECRETS = {name: f"secret-{name}" for name in ("S3_SECRET", "RAY_TOKEN", "POSTGRES_PASSWORD", "PREFECT_PASSWORD")}


def compose(secrets):
    needs("docker-compose", "micromamba create -p DIR -c conda-forge docker-compose")
    command = ["docker-compose", "--env-file", os.devnull, "-f", INFRA / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"], **secrets})


def test_compose_takes_the_file_only_with_every_password_and_publishes_on_loopback():
    for name in SECRETS:
        assert name in compose({other: value for other, value in SECRETS.items() if other != name}).stderr
    services = json.loads(compose(SECRETS).stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    settings = [pair for service in services for pair in service["environment"].items()]
    guarded = [value for name, value in settings if re.search("PASSWORD|SECRET|TOKEN|AUTH_STRING|CONNECTION", name)]
    assert all("secret-" in value for value in guarded)
    targets = re.findall(r"^FROM \S+ AS (\w+)", (INFRA / "Dockerfile").read_text(), re.MULTILINE)
    assert {service["build"]["target"] for service in services if "build" in service} < set(targets)


def test_the_cluster_has_the_tested_ray_and_scales_from_no_gpu():
    cluster = YAML(typ="safe").load(INFRA / "kuberay.yaml")["spec"]
    assert f"\nray=={cluster['rayVersion']}\n" in (INFRA.parent / "constraints.txt").read_text()
    gpu = cluster["workerGroupSpecs"][0]
    assert (cluster["enableInTreeAutoscaling"], gpu["minReplicas"]) == (True, 0)
    assert gpu["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert Config.read(locate(INFRA / "fleet.toml")).schedule
