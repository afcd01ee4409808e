import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.pictures import dark_folder

ROOT = Path(__file__).parents[1]
LAYERS = ["cli", "flows", "tasks", "catalog", "ops"]


def imported(file):
    package = file.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from ([*base, *(node.module or alias.name).split(".")][0] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    forbidden = {"tapetum", *LAYERS[: LAYERS.index(layer)]}
    forbidden |= {"ops": {"ray", "prefect", "deltalake"}, "catalog": {"ray", "prefect"}, "tasks": {"prefect"}}.get(
        layer, set()
    )
    for file in (ROOT / layer).rglob("*.py"):
        assert not forbidden & set(imported(file)), file


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {file.parent.relative_to(ROOT) for layer in LAYERS for file in (ROOT / layer).rglob("*.py")}
    assert set(listed) == {".".join(["tapetum", *folder.parts]) for folder in folders}


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy():
    code = "from tapetum.cli.main import build_parser; build_parser().format_help()"
    assert not modules_after(code) & {"numpy", "torch", "pyarrow", "cv2"}


def test_the_worker_runs_on_a_bare_machine():
    assert not modules_after("import tapetum.tasks.worker") & {"ray", "prefect", "deltalake", "boto3", "faiss"}


def test_a_small_job_needs_neither_ray_nor_prefect_and_a_finished_one_no_torch(tmp_path):
    paths = str(dark_folder(tmp_path / "in", 2)), str(tmp_path / "out")
    code = f"from tapetum.flows import enhance; enhance{paths}"
    assert modules_after(code) & {"ray", "prefect", "torch"} == {"torch"}
    assert not modules_after(code) & {"ray", "prefect", "torch"}
