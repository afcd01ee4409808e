"""Odd names, closed streams, wrong clocks and other runs."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tapetum.catalog import queries
from tapetum.flows import darken, index_build, index_eval, index_info, report, score
from tests import datasets, services
from tests.pictures import contents, dark, dark_folder, save

QUICK = {"descriptor": "dinov2-class", "model": "none"}


@pytest.mark.parametrize(("redirect", "code"), [("<&- >&- 2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 1)])
def test_a_job_is_done_though_nobody_listens(tmp_path, redirect, code):
    (dark_folder(tmp_path / "in", 2) / "bad.png").write_text("so that there is a warning")
    command = [*services.TAPETUM, "darken", tmp_path / "in", tmp_path / "out", "--exposure", "1/2", "--max-rejected=1"]
    done = subprocess.run(["sh", "-c", f'"$@" {redirect}', "sh", *command], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, len(contents(tmp_path / "out"))) == (code, False, 2)


@pytest.mark.parametrize("name", ["a#b", "a%20b", "a b?c"])
@pytest.mark.parametrize("where", ["local", "s3"])
def test_a_store_s_name_is_taken_as_it_is(tmp_path, request, where, name):
    home = request.getfixturevalue("s3") if where == "s3" else tmp_path / "home"
    run = darken(dark_folder(tmp_path / "in", 1), tmp_path / "out", exposure="1/2", store=home / name)
    assert queries.show("latest", store=home / name)["run_id"] == run.run_id
    assert {file.split("/")[0] for file in contents(home)} == {name}


@pytest.mark.parametrize("name", ["a[1]", "a|b"])
def test_a_store_s_name_that_cannot_work_is_refused(tmp_path, refused, name):
    command = ("darken", dark_folder(tmp_path / "in", 1), tmp_path / "out", "--exposure", "1/2")
    assert "change --store" in refused(*command, "--store", tmp_path / name)


def test_runs_with_one_output_and_a_store_on_s3_take_turns(tmp_path, s3):
    source = datasets.tum(tmp_path / "in")
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: darken(source, s3 / "out", exposure="1/2", store=s3 / "store"), range(2)))
    assert sorted(run.frames.written for run in runs) == [0, runs[0].frames.total]


def test_a_folder_named_after_today_is_no_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = time.strftime("%Y%m%d", time.gmtime())
    darken(dark_folder(tmp_path / "in", 1), today, exposure="1/2")
    assert queries.show(today)["uri"] == str(tmp_path / today)


def test_an_index_takes_a_changed_file_after_the_clock_went_back(tmp_path, monkeypatch):
    source, now = dark_folder(tmp_path / "in", 2), time.time_ns
    with monkeypatch.context() as ahead:
        ahead.setattr(time, "time_ns", lambda: now() + 3600 * 10**9)
        index_build(tmp_path / "index", source, **QUICK)
    save(source / "0000.png", dark(77))
    assert index_build(tmp_path / "index", source).frames.written == 1
    assert index_info(tmp_path / "index").frames == 2


def test_scores_and_evaluations_have_reports_too(tmp_path):
    total = score(source := datasets.tum(tmp_path / "in"), metrics="orb").frames
    assert report("latest", tmp_path / "a.html").summary[0].startswith(f"{total} frames")
    index_build(tmp_path / "index", source, **QUICK)
    index_eval(tmp_path / "index", source, tolerance=1)
    assert report("latest", tmp_path / "b.html").summary[0].startswith(f"{total} frames")
