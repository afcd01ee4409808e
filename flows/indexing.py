"""`tapetum index build`: a pipeline of one Index."""

from dataclasses import asdict, dataclass
from functools import partial

from ..catalog.store import Store
from ..ops.errors import InputError
from ..ops.index.creation import ModelChoice
from ..ops.index.versions import find_latest
from ..ops.options import IndexBuildOptions
from ..ops.sources import Source, open_source
from ..ops.storage import PathLike, locate
from ..tasks.destination import check_apart
from ..tasks.result import RunResult, index_made, record_sources
from ..tasks.stages.index import Index
from ..tasks.steps import Progress, Steps
from .index_upkeep import IndexInfo, describe_index
from .orchestration import orchestrate
from .pipeline_flow import run_sources, running
from .signatures import takes


@dataclass(frozen=True)
class IndexResult(RunResult):
    """What `index build` came to."""

    thinned: int  # of the frames written or reused, those left out as near-identical
    index: IndexInfo


@takes(IndexBuildOptions)
def index_build(index: PathLike, *sources: PathLike, options: IndexBuildOptions, progress: Progress) -> IndexResult:
    """Describe the frames of `sources` that `index` lacks, and publish them. The index is made if it is new.

    `descriptor`, `model` (the enhancer) and `local_features` are fixed then; `thin` and `memory` hold until changed.
    """
    folder, origins, store = locate(index), list(dict.fromkeys(map(locate, sources))), Store.at(options.store)
    if not origins:
        raise InputError(f"{folder}: no source was named; name the images or logs to index")
    for origin in origins:
        check_apart(origin, folder, store.location)
    choice = ModelChoice(options.descriptor, options.model, options.local_features)
    settings = options.model_dump(exclude={"store"}) | {"sources": list(map(str, origins))}
    places = {"source": str(origins[0]), "output": str(folder)}

    def plan() -> list[Source]:
        if version := find_latest(folder):
            choice.check(folder, version.models)
        return [open_source(origin) for origin in origins]

    def flow(steps: Steps) -> IndexResult:
        with running("index build", store, options, settings, steps, progress, options.topics, **places) as context:
            run, _, pipeline, threads = context
            stage = Index(folder, options, partial(choice.create, folder, run.id), run.id, pipeline, threads)
            done = run_sources(pipeline, stage, steps.run("plan", plan, retry=True))
            descriptor, made = stage.version.models.descriptor, index_made(folder, stage.version)
            record = partial(record_sources, model=descriptor.name, weights_sha256=descriptor.sha256)
            result = steps.run("record", lambda: record(run, pipeline, stage.name, done, made), retry=True)
        steps.summarise({"run": result.run_id, "status": result.status, **asdict(result.frames)})
        thinned = result.frames.written + result.frames.reused - stage.rows
        return IndexResult(**vars(result), thinned=thinned, index=describe_index(folder, stage.version))

    return orchestrate("index-build", places | settings, flow, prefect=options.prefect)
