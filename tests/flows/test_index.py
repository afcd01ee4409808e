import json
import shutil
import subprocess

import numpy as np
import pytest

from tapetum import flows
from tapetum.catalog import queries
from tapetum.ops.describe import fit
from tapetum.ops.enhance.darken import darken
from tapetum.ops.errors import InputError
from tapetum.ops.scenes import draw_mural
from tapetum.ops.storage import locate
from tests import datasets, logs
from tests.indexes import names
from tests.pictures import dark, frames, lit, load, save
from tests.services import TAPETUM, run_tapetum, started, wait_for

MURAL, PLACES = draw_mural(7, 260, 2400), 6


def view(place, shift=0):
    return MURAL[shift // 2 :][:224, 330 * place + shift :][:, :392]


@pytest.fixture(scope="module")
def route(tmp_path_factory):
    """A traversal by day, its index, and three of its places from elsewhere in the dark."""
    folder, rng = tmp_path_factory.mktemp("route"), np.random.default_rng(0)
    for place in range(PLACES):
        save(folder / f"day/frame{place + 7}.png", view(place))
    for place in range(3):
        save(folder / f"night/{place}.png", darken(view(place, 40), 1 / 100, rng))
    flows.index_build(folder / "index", folder / "day", store=folder / "store")
    return folder


@pytest.fixture
def index(route, tmp_path):
    return shutil.copytree(route / "index", tmp_path / "index")


@pytest.fixture(scope="module")
def opened(route):
    with flows.PlaceIndex(route / "index") as opened:
        yield opened


def test_dark_frames_find_their_places_whatever_else_is_asked(route, opened, tapetum, tmp_path):
    sheet = tmp_path / "sheet.png"
    results = tapetum("index", "query", route / "index", route / "night", "--top", 9, "--sheet", sheet, "--json").json
    assert [(one["query"], one["hits"][0]["name"], len(one["hits"])) for one in results["results"]] == [
        (f"{place}.png", f"frame{place + 7}.png", PLACES) for place in range(3)
    ]
    hits = results["results"][1]["hits"]
    assert hits == sorted(hits, key=lambda hit: -hit["score"])
    assert (hits[0]["source"], hits[0]["number"]) == (str(route / "day"), 1)
    alone = opened.search(load(route / "night/1.png"), top=9)
    assert [hit.score for hit in alone] == pytest.approx([hit["score"] for hit in hits], abs=1e-3)
    assert load(sheet).shape == (3 * 186, 6 * 262, 3)


def test_the_defaults_are_the_shipped_models(route, tapetum):
    info = tapetum("index", "info", route / "index", "--json").json
    assert (info["descriptor"], info["model"], info["local_features"]) == ("dspformer", "resem", True)


def test_eval_by_frames_by_positions_and_in_sequence(route, tmp_path, tapetum, refused):
    command = ("index", "eval", route / "index", route / "night")
    result = tapetum(*command, "--tolerance", 0, "--sequence", 3, "--json").json
    assert (result["recall"]["1"], len(result["recall"]), result["average_precision"]) == (1, 25, 1)
    assert queries.show(result["run_id"])["metrics"]["recall@1"] == 1

    datasets.write(tmp_path / "day.csv", ["frame;Y;X", *(f"{place};0;{10 * place}" for place in range(PLACES))])
    datasets.write(tmp_path / "night.txt", ["0 1", "50 1", "999 1"])  # right, wrong, and nowhere near
    files = ("--positions", tmp_path / "night.txt", "--index-positions", tmp_path / "day.csv")
    result = tapetum(*command, "--radius", 2, *files, "--no-rerank", "--json").json
    assert (result["answerable"], result["recall"]["1"], result["recall"]["25"]) == (2, 0.5, 1)
    assert "no poses" in refused(*command, "--radius", 2)


def test_building_again_adds_only_what_is_new_or_changed(route, index, tmp_path, tapetum):
    assert tapetum("index", "build", index, route / "day", "--json").json["frames"] == frames(PLACES, reused=PLACES)
    assert flows.index_build(index, route / "day/frame7.png", route / "day").frames.total == PLACES
    save(tmp_path / "more/a.png", lit(0))
    (tmp_path / "more/bad.png").write_bytes(b"no picture")
    save(tmp_path / "more/depth/a.png", lit(0))
    first = tapetum("index", "build", index, tmp_path / "more", "--json", code=3).json
    assert (first["frames"], first["index"]["generation"]) == (frames(2, written=1, rejected=1), 1)
    assert tapetum("index", "build", index, tmp_path / "more", "--json", code=3).json["frames"] == frames(2, 0, 1, 1)
    save(tmp_path / "more/a.png", lit(1))
    (tmp_path / "more/bad.png").unlink()
    result = flows.index_build(index, tmp_path / "more")
    assert (vars(result.frames), result.index.frames) == (frames(1, written=1), PLACES + 1)
    assert queries.lineage(str(index))[0]["run_id"] == result.run_id

    with flows.PlaceIndex(index) as reader:
        assert tapetum("index", "remove", index, route / "day", "--json").json["removed"] == PLACES
        assert flows.index_compact(index, grace_hours=0).freed_bytes > PLACES * 200_000
        [hit] = reader.search(lit(1))  # its own version's files are gone
    assert (hit.name, hit.similarity) == ("a.png", pytest.approx(1, abs=2e-3))


def test_a_log_on_s3_gives_hits_with_time_and_pose_and_is_not_opened_twice(s3, tmp_path, monkeypatch):
    bag = s3 / "logs/run.bag"
    bag.write(logs.write_log(tmp_path, "bag", logs.robot(3)).read_bytes())
    assert vars(flows.index_build(s3 / "index", s3 / "logs").frames) == frames(3, written=3)
    with flows.PlaceIndex(s3 / "index") as reader:
        results = reader.query(bag, exclude_seconds=0, after=str(logs.START // 10**9)).results
        [hit] = reader.search(dark(2), top=1)
    assert [sorted(hit.number for hit in one.hits) for one in results] == [[1, 2], [0, 2], [0, 1]]
    assert (hit.source, hit.stream, hit.time) == (str(bag), "/camera/color/image_raw", logs.START + 2 * logs.TICK)
    assert hit.pose == pytest.approx([0.2, 0, 0, 0, 0, 0, 1])
    monkeypatch.setattr("tapetum.ops.sources.logs.recording.LogRecording.survey", None)
    assert vars(flows.index_build(s3 / "index", bag).frames) == frames(3, reused=3)


def test_thinning_does_not_depend_on_shards_and_sampled_rounds_miss_nothing(tmp_path, monkeypatch):
    for number in range(40):
        save(tmp_path / f"in/{number:02}.png", lit(number // 14))
    monkeypatch.setattr(fit, "YOUNG", 8)
    options = {"descriptor": "dinov2-class", "model": "none", "thin": True, "shard_frames": 5}
    result = flows.index_build(tmp_path / "index", tmp_path / "in", **options)
    assert (vars(result.frames), result.thinned) == (frames(40, written=40), 37)
    assert names(locate(tmp_path / "index")) == ["00.png", "14.png", "28.png"]


def test_a_sequence_with_missing_frames_and_an_index_of_nothing_but_rejects(tmp_path, tapetum):
    sequence = datasets.tum(tmp_path / "tum")
    first, *rest = sorted(sequence.glob("rgb/*"))
    for file in [first, *rest]:
        file.unlink()
    for _ in range(2):
        assert vars(flows.index_build(tmp_path / "index", sequence).frames) == frames(6, rejected=6)
    assert flows.index_query(tmp_path / "index", save(first, dark())).results[0].hits == []
    assert vars(flows.index_build(tmp_path / "index", sequence).frames) == frames(6, written=1, rejected=5)
    assert "0.50 0.00 0.00" in tapetum("index", "query", tmp_path / "index", first).out


def test_a_killed_build_on_ray_is_finished_by_the_same_command(route, opened, tmp_path):
    command = ("index", "build", index := tmp_path / "index", route / "day", "--shard-frames", 1, "--json")
    with started(*TAPETUM, *command, "--executor", "ray", stdout=subprocess.PIPE):
        wait_for(lambda: any(index.glob("pending/*.parquet")))
    result = json.loads(run_tapetum(*command).stdout)
    assert 0 < result["frames"]["reused"] < PLACES == result["index"]["frames"]
    with flows.PlaceIndex(index) as resumed:
        assert resumed.search(view(4, 20))[0].similarity == pytest.approx(
            opened.search(view(4, 20))[0].similarity, abs=2e-3
        )


def test_mistakes_are_one_line(route, index, tmp_path, refused):
    day, one = route / "day", route / "night/0.png"
    assert "a different model" in refused("index", "build", index, day, "--descriptor", "dinov2-vlad")
    assert "a different model" in refused("index", "query", index, one, "--model", "compact")
    assert "backbone is missing" in refused("index", "query", index, one, "--backbone", tmp_path)
    assert "backbone is missing" in refused("index", "build", tmp_path / "new", day, "--backbone", tmp_path)
    assert "not a network" in refused("index", "build", tmp_path / "new", day, "--model", "clahe")
    assert "no index here" in refused("index", "info", tmp_path / "new")
    assert "not an index" in refused("index", "build", route / "night", day)
    assert "holds nothing" in refused("index", "remove", index, route / "da")
    assert "not a size" in refused("index", "compact", index, "--memory", "4")
    assert "has no time" in refused("index", "query", index, one, "--exclude-seconds", 5)
    for file in index.glob("parts/*.local"):
        file.write_bytes(file.read_bytes()[::-1])
    assert ".local: this file of the index is damaged" in refused("index", "query", index, one, code=1)


def test_an_array_that_is_no_frame_is_refused(opened):
    with pytest.raises(InputError, match="not a frame"):
        opened.search(np.zeros((9, 9), np.float32))


def test_a_hub_out_of_reach_is_one_line(route, tmp_path):
    away = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    [line] = run_tapetum("index", "query", route / "index", route / "night", code=2, **away).stderr.splitlines()
    assert "TAPETUM_BACKBONE" in line


def test_a_descriptor_is_trained_then_tuned_on_a_revisit_and_indexes(route, tmp_path, tapetum):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    result = tapetum("train", "descriptor", route / "day", first, "--places", 2, "--steps", 3, "--json").json
    assert result["losses"].keys() == {"pyramid", "local features", "re-ranker"}
    options = {"revisit": route / "night", "tolerance": 0, "start": first, "steps": 2, "places": 2}
    tuned = flows.train_descriptor(route / "day", second, **options)
    built = flows.index_build(tmp_path / "index", route / "night/0.png", descriptor=second)
    second.unlink()  # the index has its own copy
    assert built.index.descriptor_sha256 == tuned.weights_sha256
    assert flows.index_query(tmp_path / "index", route / "night/0.png").results[0].hits[0].similarity > 0.99
