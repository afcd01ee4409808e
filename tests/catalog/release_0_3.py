"""What release 0.3.0 stored: sources of every kind, their outputs, an index, a schedule and the store of them all.

It was written to S3, where no address or identity depends on the machine. `python -m tests.catalog.release_0_3`,
run with that release on the path, makes the archive again.
"""

import io
import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tapetum import flows
from tapetum.ops.storage import is_hidden, locate
from tests import datasets, logs, services
from tests.fleet import Fleet
from tests.flows.test_video_and_tar import write_video
from tests.pictures import contents, dark, dark_folder, encoded

ARCHIVE = Path(__file__).with_suffix(".tar.xz")
HOME = locate(f"s3://{services.BUCKET}/release-0.3")
STORE = HOME / "store"
SMALL = {"height": 12, "width": 16}
CLAHE = {"model": "clahe"}
JOBS = {  # by output: the command, its source and its options
    "every-kind": (flows.enhance, "sources", CLAHE),
    "darkened": (flows.darken, "sources/tum", {"exposure": "1/10", "seed": 3}),
    "one-topic.bag": (flows.enhance, "sources/run.bag", CLAHE | {"topics": ["/camera/color/image_raw"]}),
    **{layout: (flows.enhance, "sources/run.bag", CLAHE | {"layout": layout}) for layout in ("folder", "tar", "tum")},
    "euroc": (flows.enhance, "sources/run.bag", {"model": "tone-map", "temporal": "on", "layout": "euroc"}),
}
SCHEDULE = '[enhance]\n[index]\ndescriptor = "dinov2-class"\nmodel = "none"'


def run(output, **more):
    command, source, options = JOBS[output]
    return command(HOME / source, HOME / output, store=STORE, **options, **more)


def schedule(folder):
    fleet = Fleet(folder, HOME)
    fleet.configure(SCHEDULE, top=f'store = "{STORE}"')
    return fleet


def unpack():
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            (HOME / member.name).write(archive.extractfile(member).read())


def _write_sources(folder):
    dark_folder(folder / "stills", 2, **SMALL)
    datasets.tum(folder / "tum", ".jpg", lambda seed: dark(seed, **SMALL))
    for kind in ("bag", "mcap-lz4", "ros2-sqlite3"):
        logs.write_log(folder, kind, logs.robot(3, **SMALL))
    write_video(folder / "clip.mp4", scene=np.full((64, 160, 3), 9, np.uint8))
    with tarfile.open(folder / "shard.tar", "w") as shard:
        _add(shard, "a.png", encoded(dark(**SMALL)))
    for name, data in contents(folder).items():
        (HOME / "sources" / name).write(data)


def _add(archive, name, data):
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))


def main():
    with tempfile.TemporaryDirectory() as name, services.SeaweedFS(Path(name)) as server:
        os.environ |= server.settings | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        _write_sources(Path(name, "sources"))
        for output in JOBS:
            run(output)
        flows.index_build(
            HOME / "index", HOME / "sources/run.bag", descriptor="dinov2-class", model="none", store=STORE
        )
        (fleet := schedule(Path(name))).upload("first.bag", count=2)
        fleet.run()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for member, data in sorted(contents(HOME).items()):
                if not is_hidden(member):  # the lease names the machine
                    _add(archive, member, data)


if __name__ == "__main__":
    main()
