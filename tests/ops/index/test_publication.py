import itertools
import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tapetum.ops.errors import InputError, TapetumError
from tapetum.ops.index.search import Searcher
from tapetum.ops.index.versions import latest
from tapetum.ops.storage import locate
from tests.indexes import append, describe, descriptors, expected, names, nearest, revise


def test_of_many_that_create_a_file_one_wins(anywhere):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: (anywhere / "race").create(bytes([number])), range(8)))
    assert [won.index(True), sum(won)] == [(anywhere / "race").read()[0], 1]


def test_builders_at_once_lose_and_double_nothing(anywhere, quick_to_grow):
    def builder(own):
        for log in (own, 9, own + 3):  # all of them describe log 9
            append(anywhere, log, 70)
            assert len(found := names(anywhere)) == len(set(found))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(builder, range(3)))
    assert names(anywhere) == expected(**{f"_{log}": 70 for log in (0, 1, 2, 3, 4, 5, 9)})
    assert not list((anywhere / "pending").walk())


def die_after(index, changes, environment):
    os.environ.update(environment)
    made = itertools.count(1)
    for name in ("write", "adopt", "create", "delete"):

        def fatal(*arguments, original=getattr(type(index), name)):  # noqa: B008
            result = original(*arguments)
            if next(made) == changes:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(type(index), name, fatal)
    revise(index)


def test_kill_9_after_any_write_of_a_publication_loses_nothing(anywhere, quick_to_grow):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "boto3"])
    append(anywhere, 0, 400)
    for log in itertools.count(1):
        before = names(anywhere)
        describe(anywhere, log, 5)
        process = processes.Process(target=die_after, args=(anywhere, log, dict(os.environ)))
        process.start()
        process.join()
        after = sorted(before + expected(**{f"_{log}": 5}))
        assert names(anywhere) in (before, after)
        revise(anywhere)
        assert names(anywhere) == after
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, log > 6) == (0, True)


@pytest.mark.parametrize("kind", ["frames", "search"])
def test_a_flipped_bit_is_named(anywhere, kind):
    file = anywhere / getattr(append(anywhere, 0, 50).segments[0], kind).name
    data = bytearray(file.read())
    data[len(data) // 2] ^= 1
    file.write(bytes(data))
    with pytest.raises(TapetumError, match=f"{file.name}: this file of the index is damaged"):
        Searcher(anywhere, latest(anywhere))


def test_a_later_format_is_refused(index):
    (index / "versions/000000000001.json").write(b'{"format": 2}')
    with pytest.raises(InputError, match="later release"):
        latest(index)


def test_a_stored_index_of_format_1_is_searched_and_grows(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.tar.xz"), tmp_path, filter="data")
    index = locate(tmp_path)
    assert latest(index).quantiser is not None
    append(index, 1, 50)
    searcher = Searcher(index, latest(index))
    for log in (0, 1):
        assert nearest(searcher, descriptors(index, log, 50)[7]) == [f"{log}/7"]
