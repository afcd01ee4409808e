import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapetum.ops.describe import fit
from tapetum.ops.errors import InputError
from tapetum.ops.index import quantiser
from tapetum.ops.index.cleanup import delete_unused
from tapetum.ops.index.quantiser import dimensions_for
from tapetum.ops.index.search import Searcher
from tapetum.ops.index.versions import latest
from tapetum.ops.storage import locate
from tests.indexes import append, create, describe, descriptors, expected, names, nearest, revise


def found_again(index, log):
    searcher = Searcher(index, latest(index))
    return np.mean([nearest(searcher, q) == [f"{log}/{n}"] for n, q in enumerate(descriptors(index, log, 100, 0.05))])


def test_an_index_grows_from_a_hundred_frames_to_its_final_fit_and_still_finds_the_first(
    tmp_path, threads, monkeypatch
):
    for name, value in {"WIDEST": 128, "YOUNG": 320, "GROWN": 6000}.items():
        monkeypatch.setattr(fit, name, value)
    monkeypatch.setattr(quantiser, "EXACT_UP_TO", 5000)
    index, states = create(locate(tmp_path), centres=16, channels=24), []
    for log, count in enumerate([100, 200, 100, 500, 3000, 3000, 700]):
        version = append(index, log, count)
        states.append((version.generation, version.form, version.fit.width, version.quantiser is not None))
        assert found_again(index, 0) >= 0.97
    assert states == [
        *[(1, "tokens", 384, False)] * 2,
        *[(2, "full", 128, False)] * 2,
        (3, "full", 128, False),
        *[(4, "final", 128, True)] * 2,
    ]
    assert version.rows == 7600
    assert version.quantiser.recall >= 0.95
    delete_unused(index, 0, threads)
    assert not list((index / "parts").walk())
    assert found_again(index, 6) >= 0.97


def test_an_append_rewrites_nothing(index, quick_to_grow):
    first, second = append(index, 0, 500), append(index, 1, 100)
    assert (second.fit, second.segments[0], second.number) == (first.fit, first.segments[0], first.number + 1)
    assert revise(index) == second


def test_many_small_appends_leave_few_segments(index, quick_to_grow):
    assert max(len(append(index, log, 400 if log == 0 else 5).segments) for log in range(25)) <= 9
    assert len(names(index)) == 520


@pytest.mark.parametrize(
    ("rows", "memory", "bits"),
    [(50_000, 4e9, None), (50_000, 5e7, 1024), (5e6, 4e9, 1024), (5e7, 4e9, 512), (1e9, 64e9, 256), (500, 1, None)],
)
def test_the_kind_of_search_follows_size_and_budget(rows, memory, bits):
    assert dimensions_for(int(rows), 1024, int(memory)) == bits


def test_a_budget_too_small_is_refused_and_the_frames_wait_for_a_larger(tmp_path, quick_to_grow):
    index = create(locate(tmp_path), channels=256, memory=1000)
    with pytest.raises(InputError, match="raise the budget"):
        append(index, 0, 6000)
    assert revise(index, {"memory": 200_000}).quantiser.dimensions == 128
    assert found_again(index, 0) >= 0.95
    assert revise(index, {"memory": 10**9}, compact=True).quantiser is None
    assert found_again(index, 0) == 1


def test_descriptors_are_plain_parquet(index):
    [segment] = append(index, 0, 30).segments
    stored = b"".join(pq.read_table(str(index / segment.frames.name))["descriptor"].to_pylist())
    assert np.array_equal(np.frombuffer(stored, "<f2").reshape(30, -1), descriptors(index, 0, 30))


def test_compacting_frees_what_was_removed_once_its_grace_is_over(anywhere, threads):
    for log in range(3):
        append(anywhere, log, 40)
    reader = Searcher(anywhere, latest(anywhere))
    (anywhere / "parts/notes.txt").write(b"the user's")
    revise(anywhere, drop=["/logs/1.bag"])
    [segment] = revise(anywhere, compact=True).segments
    assert segment.rows == 80
    assert delete_unused(anywhere, 3600, threads) == 0
    describe(anywhere, 3, 10)
    assert delete_unused(anywhere, 0, threads) > 0
    assert nearest(reader, descriptors(anywhere, 1, 1)[0]) == ["1/0"]
    append(anywhere, 4, 100)  # a refit, which needs the tokens that were spared
    assert names(anywhere) == expected(_0=40, _2=40, _3=10, _4=100)
    assert (anywhere / "parts/notes.txt").stat()


STEPS = st.tuples(
    st.sampled_from(["describe", "describe", "change", "revise", "remove", "compact"]),
    st.integers(0, 2),
    st.integers(0, 3),
)


@settings(max_examples=15)
@given(st.lists(STEPS, max_size=12))
def test_any_history_holds_each_frame_once(tmp_path_factory, quick_to_grow, threads, steps):
    index, held, editions = create(locate(tmp_path_factory.mktemp("index"))), {0: set(), 1: set(), 2: set()}, [0] * 3
    for action, log, piece in steps:
        if action == "change":
            editions[log], held[log] = editions[log] + 1, set()
        if action in ("describe", "change"):
            describe(index, log, 60 * (piece + 1), start=60 * piece, version=str(editions[log]))
            held[log].update(range(60 * piece, 60 * (piece + 1)))
        elif action == "remove":
            revise(index, drop=[f"/logs/{log}.bag"])
            held[log] = set()
        else:
            revise(index, compact=action == "compact")
            delete_unused(index, 0, threads)
    revise(index)
    assert names(index) == sorted(f"{log}/{number}" for log, numbers in held.items() for number in numbers)
