"""Logs as a power loss or a bad disk leaves them."""

import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest

from tapetum.catalog import queries
from tapetum.flows import enhance, inspect
from tapetum.ops.errors import InputError
from tests.logs import IMAGE, read_log, robot, serialised, survey_of, write_log

ENTRIES = robot(10)
COLOUR = "/camera/color/image_raw"


def log_file(log):
    return next(log.glob("run.*")) if log.is_dir() else log


def assert_salvaged(source, out, tapetum):
    """The output is a healthy log of the first messages. Returns how many frames it has."""
    result = tapetum("enhance", source, out, "--model", "clahe", "--json", code=3)
    assert "partial: " in result.err
    assert queries.show("latest")["status"] == "partial"
    messages = read_log(out)
    assert [(message.topic, message.time) for message in messages] == [entry[:2] for entry in ENTRIES[: len(messages)]]
    assert not survey_of(out).damage
    assert result.json["frames"]["written"] == sum(message.topic == COLOUR for message in messages)
    assert tapetum("enhance", source, out, "--model", "clahe", "--json", code=3).json["frames"]["written"] == 0
    return result.json["frames"]["written"]


@pytest.mark.parametrize("kind", ["bag", "mcap-none", "mcap-unchunked", "ros2-mcap"])
@pytest.mark.parametrize(("slack", "whole"), [(-1, 6), (0, 7), (40, 7)])
def test_a_log_cut_short_gives_every_whole_frame(kind, slack, whole, tmp_path, tapetum):
    source = write_log(tmp_path / "in", kind, ENTRIES)
    seventh = serialised([entry for entry in ENTRIES if entry.topic == COLOUR][6], kind == "bag")
    data = log_file(source).read_bytes()
    log_file(source).write_bytes(data[: data.index(seventh) + len(seventh) + slack])
    assert assert_salvaged(source, tmp_path / "out" / source.name, tapetum) == whole


@pytest.mark.parametrize("kind", ["bag-bz2", "bag-lz4", "mcap-ros1", "mcap-lz4", "ros2-sqlite3", "ros2-message-zstd"])
def test_a_compressed_log_or_database_cut_short(kind, tmp_path, tapetum):
    source = write_log(tmp_path / "in", kind, ENTRIES)
    data = log_file(source).read_bytes()
    log_file(source).write_bytes(data[: len(data) * 3 // 4 + 11])
    assert 3 <= assert_salvaged(source, tmp_path / "out" / source.name, tapetum) < 10


def test_a_bag_that_was_still_recording(tmp_path, tapetum):
    """The header has no index, and the open chunk has no length."""
    data = bytearray(write_log(tmp_path, "bag", ENTRIES).read_bytes())
    at = data.index(b"index_pos=") + 10
    data[at : at + 8] = bytes(8)
    at = data.rindex(b"size=") + 5
    [size] = struct.unpack_from("<I", data, at)
    data[at : at + 8] = bytes(8)
    (source := tmp_path / "live.bag.active").write_bytes(data[: at + 8 + size] + bytes(3000))
    assert assert_salvaged(source, tmp_path / "out.bag", tapetum) == 10


def test_a_ros2_bag_with_messages_in_its_journal_and_no_metadata(tmp_path, tapetum):
    live, source = write_log(tmp_path, "ros2-sqlite3", ENTRIES[:20]) / "run.db3", tmp_path / "crashed"
    source.mkdir()
    with closing(sqlite3.connect(live)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        topics = dict(database.execute("SELECT name, id FROM topics"))
        rows = [(topics[entry.topic], entry.time, serialised(entry, False)) for entry in ENTRIES[20:]]
        database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", rows)
        database.commit()
        for ending in ("", "-wal"):
            shutil.copy(f"{live}{ending}", source / f"crashed_0.db3{ending}")
    (source / "crashed_1.db3").touch()
    before = {file: file.read_bytes() for file in source.iterdir()}
    assert assert_salvaged(source, tmp_path / "out", tapetum) == 10
    assert {file: file.read_bytes() for file in source.iterdir()} == before


@pytest.mark.parametrize("kind", ["bag-bz2", "mcap-none"])
def test_one_corrupt_chunk_costs_only_its_own_messages(kind, tmp_path):
    source = write_log(tmp_path, kind, ENTRIES)
    first = next(block for block in survey_of(source).blocks if block.frames)
    data = bytearray(source.read_bytes())
    data[first.stop - 500] ^= 0xFF
    source.write_bytes(data)
    result = enhance(source, out := tmp_path / f"out{source.suffix}", model="clahe")
    assert f"the chunk at byte {first.start} is corrupt" in result.damage[0]
    assert (
        result.frames.written
        == 10 - sum(frame.stream == COLOUR for frame in first.frames)
        == sum(m.kind == IMAGE for m in read_log(out) if m.topic == COLOUR)
    )


@pytest.mark.parametrize("kind", ["bag", "bag-lz4", "mcap-unchunked", "mcap-ros1", "ros2-sqlite3"])
def test_random_damage_gives_a_result_or_a_clear_error(kind, tmp_path):
    file = log_file(write_log(tmp_path, kind, robot(4, height=8, width=8), chunk=1000))
    rng, whole, results = np.random.default_rng(0), np.frombuffer(file.read_bytes(), np.uint8), 0
    for trial in range(60):
        data = whole[: rng.choice([len(whole), rng.integers(len(whole))]) + 1].copy()
        data[rng.integers(len(data), size=12)] = rng.integers(256, size=12)
        file.write_bytes(data.tobytes())
        try:
            inspect(file)
            if trial % 4 == 0:
                enhance(file, tmp_path / f"out{trial}", model="clahe")
            results += 1
        except InputError as error:
            assert file.name in str(error)
    assert results > 10
