"""Every feature at three sizes, through the command line and the Python API, beside a baseline and its limit."""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from tapetum.ops.storage import Location, locate
from tapetum.ops.threads import Threads

from . import inputs, limits
from .harness import Timing, row, tapetum, timed

WIDTH, HEIGHT = 640, 400


@dataclass
class Bench:
    folder: Path
    scales: list[int]  # of the usual size, in tenths

    def api(self, function: str, *arguments: object, imports: tuple[str, ...] = (), **options: object) -> float:
        call = (f"tapetum.{function}", json.dumps(list(map(str, arguments))), json.dumps(options, default=str))
        return timed("benchmarks.call", *call, *imports).printed["seconds"]

    def report(
        self, feature: str, size: str, cli: Timing, api: float, baseline: float | None, limit: float | None
    ) -> None:
        against = f"{baseline:.1f} ({baseline / cli.seconds:.1f}×)" if baseline else ""
        row(
            feature,
            size,
            f"{cli.seconds:.1f}",
            f"{api:.2f}",
            round(cli.megabytes),
            against,
            f"{limit / api:.0%}" if limit else "",
        )

    def enhance(
        self, feature: str, source: Path | Location, count: int, baseline: tuple[str, str], each: float
    ) -> None:
        outs = [source.parent / f"{who}-{source.name}" for who in ("cli", "api", "baseline")]
        cli = tapetum(self.folder, "enhance", source, outs[0], "--temporal", "off")
        options = {"temporal": "off", "store": self.folder / "store"}
        api = self.api("flows.enhance", source, outs[1], imports=("tapetum.ops.enhance.engine",), **options)
        self.report(feature, f"{count:,} frames", cli, api, timed(*baseline, source, outs[2]).seconds, each * count)

    @contextmanager
    def s3(self) -> Iterator[Location]:
        from tests.services import BUCKET, SeaweedFS

        (self.folder / "s3").mkdir()
        quiet = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1", "AWS_SESSION_TOKEN": ""}
        with SeaweedFS(self.folder / "s3") as server, mock.patch.dict(os.environ, server.settings | quiet):
            yield locate(f"s3://{BUCKET}")


LOOP = ("benchmarks.contenders", "loop")


def _upload(folder: Path, prefix: Location) -> Location:
    with Threads(4) as threads:
        list(threads.wait(lambda file: (prefix / file.name).write(file.read_bytes()), folder.iterdir()))
    return prefix


def containers(bench: Bench) -> None:
    frames = inputs.dark_frames(WIDTH, HEIGHT)
    each = limits.enhancer(frames)
    with bench.s3() as bucket:
        for kind in ("folder", "bag", "video", "s3"):
            for count in (4 * scale for scale in bench.scales):
                path = bench.folder / f"{kind}{count}"
                if kind == "bag":
                    source = inputs.write_bag(path.with_suffix(".bag"), frames, count)
                elif kind == "video":  # a pan, since sixteen unrelated pictures in turn are no video
                    source = inputs.write_video(
                        path.with_suffix(".mp4"),
                        lambda n, count=count: np.roll(frames[0], 3 * n, 1) if n < count else None,
                    )
                else:
                    source = inputs.write_folder(path, frames, count, "jpg")
                source = _upload(source, bucket / path.name) if kind == "s3" else source
                baseline = LOOP if kind == "folder" else ("benchmarks.baselines", kind)
                bench.enhance(f"enhance, {kind.replace('s3', 'S3')}", source, count, baseline, each)


def oddities(bench: Bench) -> None:
    usual, most = inputs.dark_frames(WIDTH, HEIGHT, 4), max(bench.scales)
    sizes = ((1280, 720), (333, 517), (1920, 1080), (160, 120))
    kinds = {
        "4K JPEG": ([cv2.resize(frame, (3840, 2160)) for frame in usual], most // 12, "jpg"),
        "grey PNG": ([frame[..., 1].copy() for frame in usual], 2 * most, "png"),
        "16-bit PNG": ([cv2.GaussianBlur(frame * np.uint16(257), (3, 3), 0.5) for frame in usual], 2 * most, "png"),
        "mixed sizes": ([cv2.resize(frame, size) for frame, size in zip(usual, sizes, strict=True)], most // 2, "jpg"),
        "32×24 PNG": (inputs.dark_frames(32, 24), 1000 * most, "png"),
    }
    for number, (kind, (frames, count, suffix)) in enumerate(kinds.items()):
        source = inputs.write_folder(bench.folder / str(number), frames, max(4, count), suffix)
        each = max(limits.enhancer(frames), limits.codecs(frames, suffix))
        bench.enhance(f"enhance, {kind}", source, max(4, count), LOOP, each)


def index(bench: Bench) -> None:
    frames, store = inputs.dark_frames(WIDTH, HEIGHT), {"store": bench.folder / "store"}
    each, heavy = limits.describer(frames[0]), ("tapetum.ops.describe.describer",)
    for scale in bench.scales:
        places = [bench.folder / f"{who}{scale}" for who in ("cli", "api")]
        for action, count in (("build", max(2, scale)), ("append", max(1, scale // 5)), ("query", max(1, scale // 5))):
            source = inputs.write_folder(bench.folder / f"{action}{scale}", frames, count, "jpg")
            command = "query" if action == "query" else "build"
            cli = tapetum(bench.folder, "index", command, places[0], source)
            api = bench.api(
                f"flows.index_{command}", places[1], source, imports=heavy, **({} if action == "query" else store)
            )
            baseline = timed("benchmarks.describe", "--contenders", "loop", "--run", source).seconds
            bench.report(f"index {action}", f"{count} frames", cli, api, baseline, each * count)


def slam(bench: Bench) -> None:
    folder = bench.folder
    for count in (1000 * scale for scale in bench.scales):
        files = [inputs.write_trajectory(folder / f"{n}-{count}.txt", count, 0.01, n / 100) for n in range(2)]
        cli, api = tapetum(folder, "slam", "score", *files), bench.api("flows.slam_score", *files)
        bench.report(
            "slam score", f"{count:,} poses", cli, api, timed("benchmarks.baselines", "evo", *files).seconds, None
        )
    for count in (max(1, scale // 5) for scale in bench.scales):
        sequences = [inputs.write_sequence(folder / f"gate{count}/{number}", 300) for number in range(count)]
        estimate = sequences[0].parent / "estimate.txt"
        tables = "".join(f'[[sequence]]\npath = "{sequence}"\n' for sequence in sequences)
        (suite := folder / "suite.toml").write_text(
            f'variants = "raw"\ncommand = ["cp", "{estimate}", "{{output}}"]\n{tables}'
        )
        tapetum(folder, "slam", "run", suite, "--executor", "local")
        tapetum(folder, "slam", "promote", "latest")
        cli = tapetum(folder, "slam", "gate", suite, "--executor", "local")
        api = bench.api("flows.slam_gate", suite, store=folder / "store", executor="local")
        bench.report("slam gate, less the engine", f"{5 * count} trials", cli, api, None, None)


def catalog(bench: Bench) -> None:
    from tapetum.catalog.store import Store
    from tapetum.tasks.run import recorded_run

    store, commits = bench.folder / "store", 0
    for count in (100 * scale for scale in bench.scales):
        while commits < count:
            with recorded_run(Store.at(store), "enhance", {"model": "compact"}, output=f"/out/{commits}") as run:
                run.log("datasets", [{"uri": f"/out/{commits}", "version": "1", "role": "output"}])
                run.finish("done")
            commits += 3
        cli, api = tapetum(bench.folder, "catalog", "ls"), bench.api("catalog.queries.ls", store=store)
        bench.report(
            "catalog ls", f"{count:,} commits", cli, api, timed("benchmarks.baselines", "delta", store).seconds, None
        )


def schedule(bench: Bench) -> None:
    """On S3. The logs are tiny, so these rows are all overhead."""
    data = inputs.write_bag(bench.folder / "tiny.bag", inputs.dark_frames(32, 24, 2), 2).read_bytes()
    file, store, uploaded = bench.folder / "fleet.toml", {"store": bench.folder / "store"}, 0
    with bench.s3() as bucket, Threads(4) as threads:
        file.write_text(f'source = "{bucket}/logs"\noutput = "{bucket}/out"\n[enhance]\nmodel = "clahe"\n')
        for count in (100 * scale for scale in bench.scales):
            list(threads.wait(lambda n: (bucket / f"logs/{n // 100}/{n}.bag").write(data), range(uploaded, count)))
            work = tapetum(bench.folder, "reprocess", file, "--no-prefect")
            row(
                "reprocess, on Ray",
                f"{count - uploaded:,} new logs",
                f"{work.seconds:.1f}",
                "",
                round(work.megabytes),
                "",
                "",
            )
            cli, api = (
                tapetum(bench.folder, "reprocess", file, "--no-prefect"),
                bench.api("flows.reprocess", file, prefect=False, **store),
            )
            baseline = timed("benchmarks.baselines", "listing", bucket / "logs", bucket / "out").seconds
            size = f"{count:,} logs, planned in {cli.printed['metrics']['seconds.plan']:.1f} s"
            bench.report("reprocess, nothing to do", size, cli, api, baseline, None)
            page = work.printed["run_id"], bench.folder / "page.html"
            cli, api = (
                tapetum(bench.folder, "report", page[0], "-o", page[1]),
                bench.api("flows.report", *page, **store),
            )
            bench.report("report", f"{count - uploaded:,} logs", cli, api, None, None)
            uploaded = count


PARTS = {part.__name__: part for part in (containers, oddities, index, slam, catalog, schedule)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10, 100], help="in tenths of the usual size")
    options = parser.parse_args()
    row("Feature", "Size", "Command, s", "Function, s", "MB", "Baseline, s", "Of the limit")
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TAPETUM_CACHE=folder):
            PARTS[name](Bench(Path(folder), options.scales))


if __name__ == "__main__":
    main()
