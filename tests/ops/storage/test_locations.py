import subprocess
import sys
from pathlib import Path

import pytest

from tapetum.ops.errors import InputError, MissingFileError
from tapetum.ops.storage import locate


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else locate(tmp_path)


def test_write_list_read_and_delete(folder):
    file = folder / "a b/é+%20#.bin"
    entry = file.write(b"0123456789")
    (folder / ".hidden/x").write(b"")
    assert list(folder.walk()) == [entry._replace(name="a b/é+%20#.bin")]
    assert (file.stat(), file.parent.stat()) == (entry, None)
    assert (file.read(), file.read(2, 3), file.read(7)) == (b"0123456789", b"234", b"789")
    with file.open() as stream:
        stream.seek(-4, 2)
        assert stream.read() == b"6789"
    file.delete()
    with pytest.raises(MissingFileError):
        file.read()


def test_a_large_file_appears_whole_under_the_identity_that_is_listed(folder):
    with (folder / "big").scratch() as path:
        path.write_bytes(bytes(20 << 20))
        assert not list(folder.walk())
        entry = (folder / "big").adopt(path)
    assert list(folder.walk(hidden=True)) == [entry]


def test_a_prefix_is_a_folder_not_the_start_of_a_name(folder):
    (folder / "logs/a").write(b"1")
    (folder / "logs-old/b").write(b"2")
    assert [entry.name for entry in (folder / "logs").walk()] == ["a"]
    assert (folder / "logs-old").relative_to(folder / "logs") is None


def test_no_name_leads_out_of_a_folder(folder):
    for name in ("..", "../a", "a/../../b"):
        with pytest.raises(InputError, match="leads outside"):
            folder / name


def test_a_tilde_is_a_home_folder_only_if_there_is_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (locate("~/a").path, locate("~no-such-user/a").path) == (Path.home() / "a", tmp_path / "~no-such-user/a")


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a").write_text("1")
    (tmp_path / "real/up").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    assert sorted(entry.name for entry in locate(tmp_path).walk()) == ["link/a", "real/a"]


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/etc/x"])
def test_no_name_leads_outside_a_folder(tmp_path, name):
    with pytest.raises(InputError, match="outside"):
        locate(tmp_path) / name


def test_only_dead_processes_scratch_is_swept(tmp_path):
    script = (
        "import os, sys; from tapetum.ops.storage import locate\n"
        "with locate(sys.argv[1]).scratch() as path: path.touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a"], check=True)
    with locate(tmp_path / "b").scratch() as mine:
        mine.touch()
        assert len(list(tmp_path.iterdir())) == 2
        locate(tmp_path).sweep()
        assert list(tmp_path.iterdir()) == [Path(mine)]


def test_an_address_with_a_password_is_not_echoed():
    with pytest.raises(InputError) as error:
        locate("s3://key:hunter2@bucket/logs")
    assert "hunter2" not in str(error.value)
