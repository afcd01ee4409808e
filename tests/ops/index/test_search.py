import numpy as np
import pytest

from tapetum.ops.errors import InputError
from tapetum.ops.index.filters import Filter, parse_moment
from tapetum.ops.index.search import Searcher
from tapetum.ops.index.sequences import Shortlist, sequence_evidence
from tapetum.ops.sources.traversals import FrameRef
from tapetum.ops.storage import locate
from tests.indexes import append, create, descriptors, nearest, revise

SIZES = {0: 9000, 1: 6000, 2: 300}


@pytest.fixture(scope="module", params=[10**9, 600_000], ids=["exact", "compressed"])
def searcher(request, tmp_path_factory):
    index = create(locate(tmp_path_factory.mktemp("index")), channels=128, memory=request.param)
    for log, count in {**SIZES, 3: 100}.items():
        append(index, log, count)
    revise(index, compact=True)
    version = revise(index, drop=["/logs/3.bag"])
    assert (version.quantiser is None) == (request.param == 10**9)
    return Searcher(index, version)


@pytest.mark.parametrize(
    ("only", "logs", "first"),
    [
        (Filter(), [0, 1, 2], 0),
        (Filter(["/logs/1.bag"]), [1], 0),
        (Filter(["/logs"], after=5990 * 10**9), [0, 1], 5990),
    ],
)
def test_search_agrees_with_numpy(searcher, only, logs, first):
    vectors = np.concatenate([descriptors(searcher.index, log, SIZES[log])[first:] for log in logs])
    labels = np.array([f"{log}/{number}" for log in logs for number in range(first, SIZES[log])])
    allowed, shared = only.common(searcher.segments), []
    for query in descriptors(searcher.index, 1, 6000, 0.3)[::100]:
        shared.append(len({*nearest(searcher, query, 10, allowed)} & {*labels[np.argsort(-vectors @ query)[:10]]}))
    assert np.mean(shared) >= (9.5 if searcher.version.quantiser else 10)


def test_removed_frames_are_never_hits_and_few_frames_give_few_hits(searcher):
    [query] = descriptors(searcher.index, 3, 1)
    assert len(hits := nearest(searcher, query, 2000)) == 2000
    assert not any(name.startswith("3/") for name in hits)
    assert len(nearest(searcher, query, 500, Filter(["/logs/2.bag"]).common(searcher.segments))) == 300
    assert nearest(searcher, query, 5, Filter(["/logs/2"]).common(searcher.segments)) == []


@pytest.mark.parametrize("only", [Filter(exclude_seconds=10), Filter(exclude_frames=10)])
def test_a_query_s_own_neighbours_can_be_left_out(searcher, only):
    spot = FrameRef("/logs/0.bag", "0/25", "camera", 25 * 10**9, None, "/logs/0.bag", "/logs/0.bag", 25)
    allowed = only.apart_from(spot, searcher.segments, only.common(searcher.segments))
    hits = nearest(searcher, descriptors(searcher.index, 0, 26)[25], 29, allowed)
    assert set(hits) == {f"0/{number}" for number in range(50) if abs(number - 25) > 10}


def test_times_are_seconds_or_dates():
    same = ["1700000000", 1.7e9, " 2023-11-14t22:13:20 ", "2023-11-14 23:13:20+01:00", "2023-11-14T22:13:20Z"]
    assert {parse_moment(moment) for moment in same} == {17 * 10**17}
    assert parse_moment("1700000000.000000001") == 17 * 10**17 + 1
    for wrong in ("yesterday", "nan", ""):
        with pytest.raises(InputError, match="not a time"):
            parse_moment(wrong)


@pytest.mark.parametrize("speed", [1, 2, 0.5, -1, 0])
def test_a_sequence_outvotes_a_lone_mistake_at_any_speed(speed):
    rng, truth = np.random.default_rng(0), np.rint(500 + speed * np.arange(20)).astype(int)
    shortlists = [
        Shortlist(at, np.zeros(6), np.array([right, *rng.integers(1000, 9000, 5)]), np.array([1.5, 2, 0, 0, 0, 0.0]))
        for at, right in enumerate(truth)
    ]
    assert [evidence.argmax() for evidence in sequence_evidence(shortlists, 5)] == [0] * 20
