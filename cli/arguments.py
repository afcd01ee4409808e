"""The command line's grammar. It imports nothing heavy, so that --help is instant."""

import argparse
import shlex
from typing import Any, NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def _add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store", help="the catalog's folder or s3:// prefix (default: TAPETUM_STORE, else ~/.local/share/tapetum)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document on stdout")


def _command(commands: Any, name: str, summary: str, **defaults: str) -> argparse.ArgumentParser:
    """Options that are not given are left out, so that the Python functions' defaults are the only ones."""
    parser = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
    parser.set_defaults(**defaults)
    _add_common(parser)
    return parser


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], help="default: a GPU if one works")


def _add_prefect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prefect", action="store_true", help="run as a Prefect flow even without PREFECT_API_URL")


def _add_running(parser: argparse.ArgumentParser, *, workers: str) -> None:
    add = parser.add_argument
    add("--executor", choices=["auto", "local", "ray"], help="default: in this process if small, else Ray")
    _add_prefect(parser)
    add("--workers", type=int, metavar="N", help=workers)


def _add_sharding(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_running(parser, workers="Ray actors, or cores in this process (default: all)")
    add("--shard-frames", type=int, metavar="N", help="frames a shard (default: by the job's size)")
    add("--max-rejected", metavar="N|P%", help="rejected frames allowed before exit 3 (default: 0)")


def _add_topics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--topic", action="append", dest="topics", metavar="T", help="a stream to use; repeatable (default: cameras)"
    )


def _add_backbone(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backbone", metavar="DIR", help="DINOv2-S's folder (default: TAPETUM_BACKBONE, else the hub)")


def _add_truth(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tolerance", type=int, metavar="N", help="frames apart that are one place (default: 2)")
    parser.add_argument("--radius", type=float, metavar="M", help="or the distance between poses that is one place")


def _add_processing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SRC", help="a file, folder or s3:// prefix")
    add("output", metavar="OUT", help="a folder or s3:// prefix; or a file, if SRC is one")
    _add_topics(parser)
    layouts = ["same", "folder", "tar", "tum", "euroc"]
    add("--layout", choices=layouts, type=str.lower, help="what to write (default: the kind that was read)")
    add("--poses", metavar="NAME", help="with --layout, the trajectory to write as ground truth")
    _add_sharding(parser)
    add("--overwrite", action="store_true", help="write beside, or over, files that Tapetum did not write")
    add("--upgrade", action="store_true", help="redo the outputs that an earlier release's algorithm made")


def _add_catalog(commands: Any) -> None:
    actions = _command(commands, "catalog", "look up runs and data sets").add_subparsers(
        required=True, metavar="ACTION"
    )
    ls = _command(actions, "ls", "list the latest runs and data sets", action="catalog_ls")
    ls.add_argument("--limit", type=int, metavar="N", help="rows of each (default: 20)")
    show = _command(actions, "show", "show a run or a data set in full", action="catalog_show")
    show.add_argument("what", metavar="RUN|PATH", help="a run's id, the start of it, `latest`, or a data set's path")
    sql = _command(actions, "sql", "query the tables", action="catalog_sql")
    sql.add_argument("query", metavar="SQL")
    lineage = _command(
        actions, "lineage", "trace a result to its input, weights and settings", action="catalog_lineage"
    )
    lineage.add_argument("what", metavar="RUN|PATH", help="a run, an output data set, one output file, or an index")
    lineage.add_argument("--hit", metavar="NAME", help="with an index: a hit's name")
    lineage.add_argument("--source", metavar="PATH", help="that hit's source, if the name is in several")
    lineage.add_argument("--sequence", metavar="NAME", help="with a run of SLAM: only this sequence's figures")
    lineage.add_argument("--variant", metavar="NAME", help="and only this variant's")
    verify = _command(actions, "verify", "find missing or altered outputs; exit 1 if any", action="catalog_verify")
    verify.add_argument("--quick", action="store_true", help="trust a file whose size and time or ETag are unchanged")
    gc = _command(actions, "gc", "list what Tapetum wrote and nothing refers to", action="catalog_gc")
    gc.add_argument("--delete", action="store_true", help="then delete it")
    gc.add_argument("--keep", type=int, metavar="N", help="a schedule's earlier versions to keep (default: 1)")
    gc.add_argument("--grace-hours", type=float, metavar="H", help="spare what was written this lately (default: 168)")
    gc.add_argument("--forget", action="store_true", help="stop verifying the outputs that you have wholly deleted")
    for parser in (verify, gc):
        parser.add_argument("path", nargs="?", metavar="PATH", help="only the outputs here (default: all)")


def _add_schedules(commands: Any) -> None:
    reprocess = _command(commands, "reprocess", "bring a schedule's results up to date", action="reprocess")
    serve = _command(commands, "serve", "run a schedule at its times, until interrupted", action="serve")
    deploy = _command(commands, "deploy", "register a schedule with a Prefect work pool", action="deploy")
    for parser in (reprocess, serve, deploy):
        parser.add_argument("config", metavar="CONFIG.toml")
    add = reprocess.add_argument
    add("--dry-run", action="store_true", help="say what would be done and why, with its time and bytes")
    add("--sample", type=int, metavar="N", help="a trial on N logs; its results do not become current")
    add("--only", action="append", metavar="PATTERN", help="a trial on the logs so named; repeatable")
    add("--model", metavar="NAME|FILE", help="a trial of another enhancer")
    add("--descriptor", metavar="NAME|FILE", help="a trial of another descriptor")
    add("--retry", action="store_true", help="try again the logs that were set aside or skipped")
    add("--upgrade", action="store_true", help="take this release's weights and algorithm, and end any rollback")
    add("--rollback", action="store_true", help="make the previous results current again")
    add("--executor", choices=["local", "ray"], help="default: the file's, else ray")
    add("--no-prefect", action="store_false", dest="prefect", help="start no embedded Prefect server")
    deploy.add_argument("--work-pool", required=True, metavar="NAME", help="a pool that the server has")
    deploy.add_argument("--image", metavar="IMAGE", help="for a Docker or Kubernetes pool")

    add = _command(commands, "report", "write one HTML page about a run", action="report").add_argument
    add("run", metavar="RUN", help="a run's id, the start of it, or `latest`")
    add("-o", "--output", metavar="FILE", help="default: report-RUN.html")
    add("--overwrite", action="store_true", help="replace FILE even if it is not a report")


def _parameter(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value) if value.strip().lstrip("-").isdigit() else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NUMBER") from None


def _add_slam(commands: Any) -> None:
    actions = _command(commands, "slam", "run, score and gate SLAM").add_subparsers(required=True, metavar="ACTION")

    add = _command(actions, "score", "ATE, RPE and coverage of a trajectory", action="slam_score").add_argument
    add("reference", metavar="REF", help="ground truth: a TUM, KITTI or EuRoC file, a log, or a sequence")
    add("estimate", metavar="EST", help="a TUM, KITTI or EuRoC file, or a log")
    add("--align", choices=["se3", "sim3"], type=str.lower, help="sim3 for monocular runs (default: se3)")
    add("--reference-poses", metavar="NAME", help="which trajectory of a log")
    add("--estimate-poses", metavar="NAME", help="which trajectory of a log")
    add("--topic", metavar="T", help="the camera, if REF has several")
    add("--max-difference", type=float, metavar="S", help="seconds between matched poses (default: 0.01)")

    run = _command(actions, "run", "run an engine on raw and enhanced sequences", action="slam_run")
    add = run.add_argument
    add("sequences", nargs="+", metavar="SEQ", help="sequences, logs or videos; or one SUITE.toml")
    add("--variants", metavar="A,B", help="raw, enhanced, or a model's name or file (default: raw,enhanced)")
    add("--repeats", type=int, metavar="N", help="default: 5")
    add("--engine", metavar="E", help="orbslam2, orbslam3 or command (default: orbslam2 if set up, else orbslam3)")
    add("--command", type=shlex.split, metavar="LINE", help="a program to run, with {sequence} and {output}")
    add("--keyframes", action="store_true", help="the command saves only keyframes, so coverage goes by time")
    add("--set", type=_parameter, action="append", dest="parameters", metavar="K=V", help="such as iniThFAST=7")
    add("--vocabulary", metavar="FILE", help="ORBvoc.txt (default: TAPETUM_ORBVOC, else a generated one)")
    add("--timeout", type=float, metavar="S", help="seconds a trial (default: by the sequence's length)")
    add("--sensor", metavar="S", help="rgbd, stereo or mono (default: the first that the sequence allows)")
    add("--topic", metavar="T", help="the camera, if there are several")
    add("--poses", metavar="NAME", help="the ground truth, if there are several trajectories")
    add("--calibration", type=float, nargs="+", metavar="V", help="fx fy cx cy [k1 k2 p1 p2 k3]")

    gate = _command(actions, "gate", "judge fresh trials against the baseline; exit 0, 4 or 5", action="slam_gate")
    gate.add_argument("suite", metavar="SUITE.toml")
    for parser in (run, gate):
        parser.add_argument("--report", metavar="DIR", help="where plots and reports go (default: in the store)")
        _add_running(parser, workers="trials at once (default: one for every two cores)")

    add = _command(actions, "promote", "pin a run's trials as the baseline", action="slam_promote").add_argument
    add("run", metavar="RUN", help="a run's id, the start of it, or `latest`")
    add("--variants", type=lambda text: [v.strip() for v in text.split(",")], metavar="A,B", help="default: all")
    add("--baseline", metavar="NAME", help="default: the one that the run's suite names")


def _add_index(commands: Any) -> None:
    actions = _command(commands, "index", "recognise places").add_subparsers(required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        parser = _command(actions, name, summary, action=f"index_{name}")
        parser.add_argument("index", metavar="INDEX", help="a folder or s3:// prefix")
        return parser

    build = action("build", "make an index, or add the frames that it lacks")
    query = action("query", "find the places that frames show")
    evaluate = action("eval", "measure recall@1 to 25 and precision-recall")
    action("info", "describe the current version")
    remove = action("remove", "drop the frames of a log, file or folder")
    compact = action("compact", "merge segments, and delete the files that are no longer needed")

    for parser in (build, remove):
        parser.add_argument("sources", nargs="+", metavar="SRC", help="files, folders or s3:// prefixes")
    for parser in (build, query):
        add = parser.add_argument
        add("--descriptor", metavar="NAME|FILE", help="dspformer (default), dinov2-vlad, dinov2-class, or weights")
        add("--model", metavar="NAME|FILE", help="the enhancer: resem (default), compact, tone-map, none, or weights")
    for parser in (build, compact):
        parser.add_argument("--memory", metavar="SIZE", help="a reader's budget for search; it is kept (default: 4GB)")
    add = build.add_argument
    add("--no-local-features", action="store_false", dest="local_features", help="save 16 KB a frame; no re-ranking")
    add("--thin", action=argparse.BooleanOptionalAction, help="leave out near-identical frames; it is kept")
    _add_sharding(build)
    compact.add_argument("--grace-hours", type=float, metavar="H", help="spare files in use this lately (default: 24)")

    for parser in (query, evaluate):
        add = parser.add_argument
        add("source", metavar="SRC", help="an image, folder or log")
        add("--sequence", type=int, metavar="N", help="judge each frame with its neighbours, N in all")
        add("--no-rerank", action="store_false", dest="rerank", help="order by the global descriptor alone")
        add("--source", action="append", dest="sources", metavar="PATH", help="only hits from here; repeatable")
        add("--after", metavar="TIME", help="only hits from then on: seconds, or an ISO date (UTC by default)")
        add("--before", metavar="TIME", help="only hits up to then")
        add("--exclude-seconds", type=float, metavar="S", help="no hits this near the query in its own recording")
        add("--exclude-frames", type=int, metavar="N", help="the same, in frames of its own traversal")
    query.add_argument("--top", type=int, metavar="K", help="hits a query (default: 5)")
    query.add_argument("--sheet", metavar="FILE", help="write a contact sheet, .png or .jpg")
    query.add_argument("--overwrite", action="store_true", help="replace the sheet if it exists")
    _add_truth(evaluate)
    evaluate.add_argument("--positions", metavar="FILE", help="`x y [z]` for each query frame, in place of poses")
    evaluate.add_argument("--index-positions", metavar="FILE", help="the same for the index's frames")
    for parser in (build, query, evaluate):
        _add_topics(parser)
        parser.add_argument("--poses", metavar="NAME", help="the trajectory to take poses from, if there are several")
        _add_backbone(parser)
        _add_device(parser)


def _add_training(commands: Any) -> None:
    models = _command(commands, "train", "train a model").add_subparsers(required=True, metavar="MODEL")
    enhancer = _command(models, "enhancer", "train an enhancer on well-lit images", action="train_enhancer")
    add = enhancer.add_argument
    add("--recipe", choices=["compact", "two-stage", "resem"], type=str.lower, help="default: --start's, else compact")
    add("--dark", metavar="SRC", help="your own dark footage; it need not match SRC")
    add("--teacher", metavar="NAME|FILE", help="a model to distil into a compact one")
    add("--width", type=int, metavar="N", help="two-stage: channels of the first layer (default: 32)")
    add("--batch", type=int, metavar="N", help="two-stage: crops a step (default: 64)")
    add("--crop", type=int, metavar="N", help="two-stage: their side (default: 128)")
    add("--learning-rate", type=float, metavar="R", help="two-stage (default: 0.0001)")
    add("--vgg", metavar="DIR", help="two-stage: VGG-16's folder (default: TAPETUM_VGG, else the hub)")
    descriptor = _command(models, "descriptor", "train DSPFormer and its re-ranker", action="train_descriptor")
    add = descriptor.add_argument
    add("--revisit", metavar="SRC", help="another traversal of SRC's route, by night for instance")
    _add_truth(descriptor)
    add("--model", metavar="NAME|FILE", help="the enhancer in front of it, or none (default: resem)")
    add("--places", type=int, metavar="N", help="at most this many (default: 400)")
    for parser in (enhancer, descriptor):
        add = parser.add_argument
        add("source", metavar="SRC", help="well-lit images; training darkens them itself")
        add("output", metavar="WEIGHTS", help="the .safetensors file to write")
        add("--start", metavar="NAME|FILE", help="a model to fine-tune")
        add("--steps", type=int, metavar="N", help="default: by the recipe")
        add("--seed", type=int, metavar="N", help="default: 0")
        add("--overwrite", action="store_true", help="replace WEIGHTS if it exists")
        add("--executor", choices=["auto", "local", "ray"], help="default: on Ray if RAY_ADDRESS is set")
        _add_prefect(parser)
        _add_backbone(parser)
        _add_device(parser)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tapetum", description="A batch pipeline for dark robot imagery.", argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--version", action="store_const", dest="action", const="version", help="print the version")
    _add_common(parser)
    commands = parser.add_subparsers(metavar="COMMAND")

    enhance = _command(commands, "enhance", "brighten and denoise dark frames", action="enhance")
    enhance.add_argument(
        "--model", metavar="NAME|FILE", help="compact (default) or fast, two-stage, resem, tone-map, clahe, or weights"
    )
    enhance.add_argument(
        "--temporal",
        choices=["auto", "on", "off"],
        type=str.lower,
        help="denoise a sequence's frames with their neighbours (default: if they are noisy)",
    )
    add = enhance.add_argument
    add("--brightness", type=float, metavar="B", help="the mean to lift dark frames to, 0.1 to 0.8 (default: by scene)")
    add("--bit-depth", type=int, metavar="N", help="the sensor's bits in 16-bit frames (default: found from them)")
    add("--black-level", type=float, metavar="V", help="the value of black in the frames (default: found from them)")
    patterns = ["auto", "off", "rggb", "bggr", "gbrg", "grbg"]
    add("--bayer", choices=patterns, type=str.lower, help="the mosaic in grey frames (default: found from them)")
    _add_processing(enhance)
    _add_device(enhance)

    darken = _command(commands, "darken", "simulate a short exposure, to test a stack in the dark", action="darken")
    darken.add_argument("--exposure", required=True, metavar="1/N", help="the fraction of the light to keep")
    scenes = ["even", "street", "headlamp"]
    darken.add_argument("--scene", choices=scenes, type=str.lower, help="the light and camera (default: even)")
    darken.add_argument("--seed", type=int, metavar="N", help="default: 0")
    _add_processing(darken)

    inspect = _command(commands, "inspect", "describe a source's streams, clocks and damage", action="inspect")
    inspect.add_argument("source", metavar="SRC", help="a file, folder or s3:// prefix")
    inspect.add_argument("--sample", type=int, metavar="N", help="frames to decode a stream; 0 for all (default: 32)")

    score = _command(commands, "score", "measure image quality, features and flicker", action="score")
    add = score.add_argument
    add("source", metavar="SRC", help="a file, folder or s3:// prefix")
    add("--reference", metavar="REF", help="the same frames well lit, paired by name")
    add("--raw", metavar="RAW", help="the same frames before enhancing, to tell whether it helped")
    add("--gap", type=int, metavar="N", help="with --raw: frames between those that are matched (default: 0.2 s)")
    add("--niqe", metavar="FILE", help="NIQE's standard parameters, .npz or .mat (default: TAPETUM_NIQE)")
    add("--metrics", metavar="A,B", help="of fidelity, niqe, sift, orb, flicker, night (default: all that apply)")
    _add_topics(score)

    _add_index(commands)
    _add_slam(commands)
    _add_schedules(commands)
    _add_catalog(commands)
    _add_training(commands)
    _command(commands, "doctor", "check what works on this machine", action="doctor")
    demo = _command(commands, "demo", "enhance, index, track and gate a dark log, and report on it", action="demo")
    demo.add_argument("folder", nargs="?", help="where to work (default: tapetum-demo)")
    return parser
