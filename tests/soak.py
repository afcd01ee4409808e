"""Faults at seeded points of enhance, index and reprocess: `python -m tests.soak FAULTS [SEED] [--ray]`.

A job meets up to five faults, and is then left to finish. Its results must be those of an undisturbed job.
On Ray, the faults strike the driver's own I/O.
"""

import errno
import multiprocessing
import os
import random
import sys
import tempfile
import threading
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
from botocore.client import BaseClient
from botocore.exceptions import ClientError, ReadTimeoutError

from tapetum.catalog import tables
from tapetum.catalog.store import Store
from tapetum.flows import catalog_verify, enhance, index_build, reprocess
from tapetum.ops.errors import AccessError, MissingFileError, TapetumError
from tapetum.ops.index.search import Searcher
from tapetum.ops.index.versions import latest
from tapetum.ops.storage import LocalPath, locate, outage
from tapetum.tasks import pool
from tests import datasets, services
from tests.fleet import bag_bytes
from tests.pictures import contents, dark_folder
from tests.services import run_tapetum

JOBS = ("enhance", "index", "reprocess")
_ANYWHERE = ("kill", "refused reads", "source emptied", "gc")
FAULTS = {  # by whether on S3
    False: (*_ANYWHERE, "full disk"),
    True: (*_ANYWHERE, "S3 errors", "S3 answers lost", "S3 gone", "S3 token expired"),
}
PRELOADED = [
    *("tapetum.flows.reprocessing", "tapetum.flows.indexing", "tapetum.ops.describe.describer"),
    *("tapetum.ops.report.charts", "tapetum.ops.enhance.engine", "tests.fleet", "tests.services"),
]
SCHEDULE = """source = "{source}"\noutput = "{home}/out"\nstore = "{home}/store"
[enhance]\n[index]\nmodel = "none"\n[run]\nexecutor = "{executor}"\nshard_frames = 1\nsettle_minutes = 0\n"""


def _arm(source, store, fault, at, steps, struck):
    """The fault strikes at, or just after, the job's `at`-th step of I/O."""
    numbers, chance = count(), random.Random(at)
    outage.PATIENCE, pool._PAUSES = 0.5, (0.1, 0.1)

    def guard(holder, name, *, writes=False, s3=False):
        original = getattr(holder, name)

        def guarded(*arguments, **options):
            steps.value = number = next(numbers)
            if fault == "kill" and number == at:
                struck.value = True
                threading.Timer(chance.choice([0, 0.002, 0.02]), os.kill, [os.getpid(), 9]).start()
            elif fault == "full disk" and number >= at and writes:
                struck.value = True
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            elif fault == "gc" and number == at and Store.at(store).exists():
                struck.value = True
                run_tapetum("catalog", "gc", "--delete", "--grace-hours", 0, "--store", store)
            elif fault == "S3 token expired" and s3 and number >= at:
                struck.value = True
                raise ClientError({"Error": {"Code": "ExpiredToken"}, "ResponseMetadata": {"HTTPStatusCode": 400}}, "")
            elif fault.startswith("S3") and s3 and number >= at and (fault == "S3 gone" or number < at + 4):
                struck.value = True
                if fault == "S3 answers lost":
                    original(*arguments, **options)
                    raise ReadTimeoutError(endpoint_url="")
                raise ClientError({"Error": {"Code": "SlowDown"}, "ResponseMetadata": {"HTTPStatusCode": 503}}, "")
            return original(*arguments, **options)

        setattr(holder, name, guarded)

    def deny(kind, name):
        original = getattr(kind, name)

        def denied(place, *arguments, **options):
            if steps.value < at or place.relative_to(locate(source)) is None:
                return original(place, *arguments, **options)
            struck.value = True
            if name == "arrivals":
                return iter(())
            raise (AccessError if fault == "refused reads" else MissingFileError)(f"{place}: {fault}")

        setattr(kind, name, denied)

    steps.value = 0
    for name in {"refused reads": ("open", "read"), "source emptied": ("open", "read", "arrivals")}.get(fault, ()):
        deny(type(locate(source)), name)
    for holder, name in ((LocalPath, "adopt"), (Path, "write_bytes"), (os, "link"), (tables, "write_deltalake")):
        guard(holder, name, writes=True)
    guard(LocalPath, "delete")
    guard(BaseClient, "_make_api_call", s3=True)


def _attempt(job, source, home, scratch, environment, executor, *fault):
    os.environ.update(environment, TMPDIR=scratch)
    tempfile.tempdir = scratch
    _arm(source, f"{home}/store", *fault)
    options = {"store": f"{home}/store", "executor": executor}
    try:
        if job == "enhance":
            enhance(source, f"{home}/out", shard_frames=2, **options)
        elif job == "index":
            index_build(f"{home}/out", f"{source}/robot", model="none", shard_frames=1, **options)
        else:
            text = SCHEDULE.format(source=f"{source}/robot", home=home, executor=executor)
            (file := Path(scratch, "fleet.toml")).write_text(text)
            assert reprocess(file, prefect=False).status == "done"
    except TapetumError:
        sys.exit(7)


def _results(job, home):
    """The files that were written, and each indexed frame with its descriptor."""
    files, rows = {}, {}
    for kind in ("enhanced", "index") if job == "reprocess" else ():
        [version] = {entry.name.split("/")[0] for entry in (home / "out" / kind).walk()}
        assert f"{kind}/{version}" in (home / "out/current.json").read().decode()
        files |= {kind: home / "out" / kind / version}
    enhanced, index = (files.get(kind, home / "out") for kind in ("enhanced", "index"))
    for reader in Searcher(index, latest(index)).segments if job != "enhance" else ():
        for row in np.flatnonzero(np.ones(reader.segment.rows) if reader.live is None else reader.live):
            key = str(reader.details(row))
            assert key not in rows
            rows[key] = reader.descriptors(np.array([row]))
    return contents(enhanced) if job != "index" else {}, rows


def soak(folder, places, faults, seed=0, executor="local"):
    """`places` are the folders or prefixes to work in. Returns how many of each fault struck each job."""
    context, rng, tally = multiprocessing.get_context("forkserver"), random.Random(seed), Counter()
    context.set_forkserver_preload(PRELOADED)
    steps, struck, expected = context.Value("i", lock=False), context.Value("b", lock=False), {}
    datasets.tum(folder / "walk")
    for place in places:
        dark_folder(place / "in/stills", 5)
        for name, data in contents(folder / "walk").items():
            (place / "in/walk" / name).write(data)
        for number in range(2):
            (place / f"in/robot/{number}.bag").write(bag_bytes(folder, number, 2 - number, height=96, width=128))

    def attempt(job, place, home, fault="", at=0):
        struck.value = False
        arguments = job, f"{place}/in", str(home), str(folder), dict(os.environ), executor, fault, at, steps, struck
        (process := context.Process(target=_attempt, args=arguments)).start()
        process.join(300)
        process.kill()
        allowed = (0, -9) if fault == "kill" else (0, 7) if struck.value and fault != "gc" else (0,)
        assert process.exitcode in allowed, (job, home, fault, at, process.exitcode)
        tally.update([(job, fault)] * (struck.value and (fault != "kill" or process.exitcode == -9)))
        return process.exitcode == 0

    for number in count():
        if tally.total() >= faults:
            return tally
        job, place = JOBS[number % 3], places[number % len(places)]
        if (job, place) not in expected:
            attempt(job, place, place / f"calm-{job}")
            expected[job, place] = steps.value, *_results(job, place / f"calm-{job}")
        (length, files, rows), home = expected[job, place], place / f"trial-{number}"
        history = []
        for turn in range(min(5, max(2, faults // 3))):
            history.append((rng.choice(FAULTS[place.remote]), rng.randrange(length * 4 // (4 + turn))))
            if attempt(job, place, home, *history[-1]):
                break
        attempt(job, place, home)
        found_files, found_rows = _results(job, home)
        assert found_files == files, (
            job,
            home,
            history,
            [name for name in files | found_files if files.get(name) != found_files.get(name)],
        )
        assert found_rows.keys() == rows.keys(), (job, home, history, found_rows.keys() ^ rows.keys())
        assert all(np.allclose(found_rows[key], rows[key], atol=0.01) for key in rows), (job, home)
        assert catalog_verify(store=home / "store").problems == [], (job, home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, services.SeaweedFS(folder := Path(name)) as server:
        os.environ |= server.settings | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        os.environ["TAPETUM_CACHE"] = str(folder / "cache")
        places = [locate(folder / "local"), locate(f"s3://{services.BUCKET}")]
        numbers, executor = (
            (int(word) for word in sys.argv[1:] if word != "--ray"),
            "ray" if "--ray" in sys.argv else "local",
        )
        for (job, fault), number in sorted(soak(folder, places, *numbers, executor=executor).items()):
            print(job, fault, number, sep="\t")
