import pytest

from tapetum.ops.describe import fit
from tapetum.ops.storage import locate
from tests import indexes


@pytest.fixture
def index(tmp_path):
    return indexes.create(locate(tmp_path / "index"))


@pytest.fixture(params=["local", "s3"])
def anywhere(request, tmp_path):
    return indexes.create(locate(tmp_path / "index") if request.param == "local" else request.getfixturevalue("s3"))


@pytest.fixture
def quick_to_grow(monkeypatch):
    monkeypatch.setattr(fit, "YOUNG", 100)
    monkeypatch.setattr(fit, "GROWN", 400)
