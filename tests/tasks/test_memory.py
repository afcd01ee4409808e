"""Memory follows the job, and not what a file holds or claims."""

import gzip
import tarfile
import tracemalloc

import pytest

from tapetum.flows import darken
from tapetum.ops.codecs import png
from tapetum.ops.errors import RecordingError
from tapetum.ops.sources.logs.container import compress, decompress
from tests import logs
from tests.pictures import dark

MB = 1 << 20


@pytest.fixture
def peak():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf()


def test_a_tar_of_point_clouds_is_not_held_whole(tmp_path, request):
    image = png.write(dark(0))
    with (tmp_path / "a.tar").open("wb") as tar:
        tar.write(header("a.png", len(image)) + image + bytes(-len(image) % 512) + header("lidar.bin", 800 * MB))
        tar.truncate(tar.tell() + 800 * MB + 10240)
    peak = request.getfixturevalue("peak")
    assert darken(tmp_path / "a.tar", tmp_path / "b.tar", exposure="1/2", workers=1).frames.written == 1
    assert peak() < 400 * MB
    (tmp_path / "b.tar").unlink()


def test_a_huge_name_is_not_read(tmp_path, peak):
    zeros = gzip.compress(bytes(8 * MB))
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(header("x", 800 * MB, tarfile.GNUTYPE_LONGNAME)) + zeros * 101)
    with pytest.raises(RecordingError, match="not a readable tar"):
        logs.survey_of(tmp_path / "a.tar.gz")
    assert peak() < 100 * MB


@pytest.mark.parametrize("compression", ["lz4", "zstd", "bz2"])
def test_a_chunk_is_unpacked_no_further_than_its_stated_size(compression, request):
    packed = memoryview(compress(bytes(40 * MB), compression))
    assert decompress(packed, compression, 40 * MB) == decompress(packed, compression, 0) == bytes(40 * MB)
    peak = request.getfixturevalue("peak")
    with pytest.raises(ValueError, match="more than 1000 bytes"):
        decompress(packed, compression, 1000)
    assert peak() < 20 * MB
