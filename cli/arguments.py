"""The command line's grammar. It imports nothing heavy, so that --help is instant."""

import argparse
from typing import Any, NoReturn

from ..ops import options
from .flags import add_flags


class _Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line."""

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


def _add_truth(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tolerance", type=int, metavar="N", help="frames apart that are one place (default: 2)")
    parser.add_argument("--radius", type=float, metavar="M", help="or the distance between poses that is one place")


def _add_transform(commands: Any, name: str, summary: str, model: type[options.TransformOptions]) -> None:
    parser = _command(commands, name, summary, action=name)
    parser.add_argument("source", metavar="SRC", help="a file, folder or s3:// prefix")
    parser.add_argument("output", metavar="OUT", help="a folder or s3:// prefix; or a file, if SRC is one")
    add_flags(parser, model)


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
    adopt = _command(actions, "adopt", "re-attach outputs or sources that were moved", action="catalog_adopt")
    adopt.add_argument("old", metavar="OLD", help="where they were")
    adopt.add_argument("new", metavar="NEW", help="where they are now")
    gc = _command(actions, "gc", "list what Tapetum wrote and nothing refers to", action="catalog_gc")
    gc.add_argument("--delete", action="store_true", help="then delete it")
    gc.add_argument("--keep", type=int, metavar="N", help="a schedule's earlier versions to keep (default: 1)")
    gc.add_argument("--grace-hours", type=float, metavar="H", help="spare what was used this lately (default: 168)")
    gc.add_argument("--forget", action="store_true", help="stop verifying the outputs that you have wholly deleted")
    for parser in (verify, gc):
        parser.add_argument("path", nargs="?", metavar="PATH", help="only the outputs here (default: all)")


def _add_schedules(commands: Any) -> None:
    reprocess = _command(commands, "reprocess", "bring a schedule's results up to date", action="reprocess")
    serve = _command(commands, "serve", "run a schedule at its times, until interrupted", action="serve")
    deploy = _command(commands, "deploy", "register a schedule with a Prefect work pool", action="deploy")
    for parser in (reprocess, serve, deploy):
        parser.add_argument("config", metavar="CONFIG.toml")
    add_flags(reprocess, options.ReprocessOptions)
    deploy.add_argument("--work-pool", required=True, metavar="NAME", help="a pool that the server has")
    deploy.add_argument("--image", metavar="IMAGE", help="for a Docker or Kubernetes pool")

    add = _command(commands, "report", "write one HTML page about a run", action="report").add_argument
    add("run", metavar="RUN", help="a run's id, the start of it, or `latest`")
    add("-o", "--output", metavar="FILE", help="default: report-RUN.html")
    add("--overwrite", action="store_true", help="replace FILE even if it is not a report")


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
    run.add_argument("sequences", nargs="+", metavar="SEQ", help="sequences, logs or videos; or one SUITE.toml")
    add_flags(run, options.SlamRunOptions)

    gate = _command(actions, "gate", "judge fresh trials against the baseline; exit 0, 4 or 5", action="slam_gate")
    gate.add_argument("suite", metavar="SUITE.toml")
    add_flags(gate, options.SlamGateOptions)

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
    add_flags(build, options.IndexBuildOptions)
    add_flags(query, options.IndexOptions, ["descriptor", "model"])
    add_flags(compact, options.IndexOptions, ["memory"])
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
    for parser in (query, evaluate):
        add_flags(parser, options.IndexBuildOptions, ["topics", "poses", "backbone", "device"])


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
        add_flags(parser, options.IndexBuildOptions, ["prefect", "backbone", "device"])


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tapetum", description="A batch pipeline for dark robot imagery.", argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--version", action="store_const", dest="action", const="version", help="print the version")
    _add_common(parser)
    commands = parser.add_subparsers(metavar="COMMAND")

    _add_transform(commands, "enhance", "brighten and denoise dark frames", options.EnhanceOptions)
    _add_transform(commands, "darken", "simulate darkness, to test a stack in it", options.DarkenOptions)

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
    add_flags(score, options.TopicOptions)

    _add_index(commands)
    _add_slam(commands)
    _add_schedules(commands)
    _add_catalog(commands)
    _add_training(commands)
    _command(commands, "doctor", "check what works on this machine", action="doctor")
    demo = _command(commands, "demo", "enhance, index, track and gate a dark log, and report on it", action="demo")
    demo.add_argument("folder", nargs="?", help="where to work (default: tapetum-demo)")
    return parser
