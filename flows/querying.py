"""`tapetum index query`, and an index kept open."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypedDict, Unpack

import cv2
import numpy as np

from ..ops.describe.backbone import find_backbone
from ..ops.describe.shrink import shrink
from ..ops.errors import InputError, MissingFileError
from ..ops.index.contact_sheet import contact_sheet
from ..ops.index.creation import ModelChoice
from ..ops.index.filters import Filter, Moment, parse_moment
from ..ops.index.hits import Answer, Hit
from ..ops.index.matcher import Matcher
from ..ops.index.versions import Version, latest
from ..ops.options import Device, DeviceOptions, TopicOptions
from ..ops.sources import open_source
from ..ops.sources.traversals import FrameRef
from ..ops.sources.walk import Walk
from ..ops.storage import PathLike, locate
from ..ops.threads import Threads, usable_cores
from ..tasks.result import Rejected
from ..tasks.steps import Progress, no_progress


class QueryOptions(TypedDict, total=False):
    """The keyword arguments that every kind of query shares."""

    top: int
    sequence: int
    rerank: bool
    sources: Sequence[PathLike]
    after: Moment | None
    before: Moment | None
    exclude_seconds: float | None
    exclude_frames: int | None


@dataclass(frozen=True)
class QueryResult:
    """The hits for each frame of a query."""

    index: str
    version: int
    results: list[Answer]
    rejects: list[Rejected]
    damage: list[str]


def query_filter(options: QueryOptions) -> Filter:
    sources = options.get("sources", ())
    after, before = (None if at is None else parse_moment(at) for at in (options.get("after"), options.get("before")))
    return Filter(
        [str(locate(source)) for source in (sources if isinstance(sources, list | tuple) else [sources])],  # pyright: ignore
        after,
        before,
        options.get("exclude_seconds"),
        options.get("exclude_frames"),
    )


class PlaceIndex:
    """An index with its models loaded. It answers from one version until `refresh`.

    `descriptor` and `model`, if given, are only checked against the index's own.
    """

    def __init__(
        self,
        index: PathLike,
        *,
        descriptor: PathLike | None = None,
        model: PathLike | None = None,
        backbone: PathLike | None = None,
        device: Device = "auto",
    ) -> None:
        self.location, self._device = locate(index), DeviceOptions.of(device=device).device
        version = latest(self.location)
        ModelChoice(descriptor, model).check(self.location, version.models)
        self._backbone = find_backbone(backbone)
        self.matcher = Matcher(self.location, version, self._backbone, device)
        self.threads = Threads(usable_cores())

    @property
    def version(self) -> Version:
        return self.matcher.searcher.version

    def refresh(self) -> bool:
        """Move to the latest version. Returns whether there was a newer one."""
        if newer := (version := latest(self.location)) != self.version:
            self.matcher = Matcher(self.location, version, self._backbone, self._device)
        return newer

    def close(self) -> None:
        self.threads.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answers(
        self, frames: Iterable[tuple[FrameRef, np.ndarray]], count: int, options: QueryOptions
    ) -> list[Answer]:
        if unknown := options.keys() - QueryOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        top, sequence = options.get("top", 5), options.get("sequence", 1)
        if min(top, sequence) < 1:
            raise InputError("--top and --sequence must be 1 or more")
        self.matcher.describer.threads = max(1, self.threads.cores // max(1, count))
        only, rerank = query_filter(options), options.get("rerank", True)
        return self.matcher.answers(frames, top=top, sequence=sequence, rerank=rerank, only=only, threads=self.threads)

    def search(self, pixels: np.ndarray, **options: Unpack[QueryOptions]) -> list[Hit]:
        """The hits for one frame in memory: grey or B, G, R, of 8 or 16 bits."""
        if (
            pixels.dtype not in (np.uint8, np.uint16)
            or pixels.shape[2:] not in ((), (3,))
            or pixels.ndim < 2
            or not pixels.size
        ):
            raise InputError(f"{pixels.dtype} {pixels.shape}: not a frame; give uint8 or uint16, (H, W) or (H, W, 3)")
        frame = FrameRef("", "", "", None, None, "the array", "", 0), shrink(pixels)
        try:
            return self._answers([frame], 1, options)[0].hits
        except MissingFileError:  # `compact` has deleted this version's files
            if not self.refresh():
                raise
            return self.search(pixels, **options)

    def query(
        self,
        source: PathLike,
        *,
        topics: Sequence[str] = (),
        poses: str | None = None,
        progress: Progress = no_progress,
        **options: Unpack[QueryOptions],
    ) -> QueryResult:
        """The hits for every frame of an image, a folder or a log."""
        return self.answer(self.walk(source, topics, poses), progress, options)

    def walk(self, source: PathLike, topics: Sequence[str], poses: str | None) -> Walk[np.ndarray]:
        return Walk(
            open_source(locate(source)), shrink, self.threads, topics=TopicOptions.of(topics=topics).topics, poses=poses
        )

    def answer(self, walk: Walk[np.ndarray], progress: Progress, options: QueryOptions) -> QueryResult:
        def frames() -> Iterator[tuple[FrameRef, np.ndarray]]:
            for done, frame in enumerate(walk.frames()):
                progress("frames", done, len(walk.spots))
                yield frame

        try:
            answers = self._answers(frames(), len(walk.spots), options)
        except MissingFileError:
            if not self.refresh():
                raise
            return self.answer(walk, progress, options)
        if not answers:
            cause = ": ".join(walk.rejects[0]) if walk.rejects else "it has no camera frames"
            raise InputError(f"{walk.location}: nothing to query by ({cause}); name usable images")
        rejects = [Rejected(*reject) for reject in walk.rejects]
        return QueryResult(str(self.location), self.version.number, answers, rejects, walk.damage)


def index_query(
    index: PathLike,
    source: PathLike,
    *,
    sheet: PathLike | None = None,
    overwrite: bool = False,
    descriptor: PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike | None = None,
    device: Device = "auto",
    topics: Sequence[str] = (),
    poses: str | None = None,
    progress: Progress = no_progress,
    **options: Unpack[QueryOptions],
) -> QueryResult:
    """Find each frame of `source` in `index`. `sheet` names a picture of the matches to write."""
    picture = None if sheet is None else locate(sheet)
    if picture and not picture.name.lower().endswith((".png", ".jpg", ".jpeg")):
        raise InputError(f"{picture}: a contact sheet is a picture; end its name in .png or .jpg")
    if picture and picture.stat() and not overwrite:
        raise InputError(f"{picture}: the file exists; choose another name, or pass --overwrite")
    with PlaceIndex(index, descriptor=descriptor, model=model, backbone=backbone, device=device) as opened:
        result = opened.query(source, topics=topics, poses=poses, progress=progress, **options)
        if picture:
            ending = "." + picture.name.lower().rpartition(".")[2]
            picture.write(cv2.imencode(ending, contact_sheet(result.results, opened.threads))[1].tobytes())
    return result
