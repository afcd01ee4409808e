"""A robot log: one file, or the folder of files that a ROS 2 recorder writes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ...codecs import ros
from ...codecs.picture import Picture
from ...errors import ChangedError, RecordingError
from ...storage import Entry, Location
from ...threads import Threads
from ..recording import Block, Packet, Survey
from ..spans import UNPACKING_ERRORS, is_packed
from .bag import Bag
from .container import Channel, Chunk, Container, LogHeader
from .database import JOURNALS, needs_copy
from .mcap_file import Mcap
from .sqlite_bag import SqliteBag
from .topics import Topics, holds_images, parse

METADATA = "metadata.yaml"
_CONTAINERS: dict[str, Container] = {"bag": Bag(), "mcap": Mcap(), "db3": SqliteBag()}
_NAME = re.compile(r"(.*?)(?:_(\d+))?\.(bag|mcap|db3)(?:\.active|\.zstd)?", re.IGNORECASE | re.DOTALL)


def extension(name: str) -> str:
    return match[3].lower() if (match := _NAME.fullmatch(name)) else ""


def container_of(name: str) -> Container:
    return _CONTAINERS[extension(name)]


@dataclass
class Scanned:
    """What is known of one file once it has been read through."""

    contents: LogHeader = field(default_factory=LogHeader)
    counts: Counter[int] = field(default_factory=Counter)  # messages by channel
    span: list[int] = field(default_factory=list)  # the first and last record time
    compressed_messages: bool = False


@dataclass(frozen=True)
class LogReader:
    """A block gives a packet for each image, then one that holds the whole chunk."""

    root: Location
    channels: dict[str, dict[int, Channel]]  # by file

    def read(self, blocks: Sequence[Block], threads: Threads) -> Iterator[Packet]:
        for name, group in groupby(blocks, lambda block: block.file.name):
            channels, own = self.channels[name], list(group)
            images = {number for number, channel in channels.items() if holds_images(channel)}
            for block, chunk in zip(own, container_of(name).load(self.root, own, threads), strict=True):
                _drop_orphans(chunk, channels)
                found = [(at, message) for at, message in enumerate(chunk.messages) if message.channel in images]
                if len(found) != len(block.frames):
                    raise ChangedError(f"{self.root / name}: the log changed while it was read; run again")
                for frame, (at, message) in zip(block.frames, found, strict=True):
                    yield Packet(block, frame, (at, channels[message.channel or 0], message.data))
                yield Packet(block, None, chunk)

    def decode(self, packet: Packet) -> Picture:
        _, channel, data = packet.content
        return ros.decode(parse(channel, data))


def _drop_orphans(chunk: Chunk, channels: dict[int, Channel]) -> None:
    """Messages whose channel was declared in a part of the log that is lost mean nothing to any reader."""
    declared = {None, *channels}
    known = [message for message in chunk.messages if message.channel in declared and abs(message.time) < 2**62]
    if len(known) < len(chunk.messages):
        chunk.messages, chunk.damage = known, "has messages of an unknown topic or an impossible time"


@dataclass
class LogRecording:
    """A robot log as a recording."""

    root: Location
    name: str
    logs: list[Entry]  # in order of recording
    files: list[Entry]
    in_folder: bool = False  # a ROS 2 bag, which has, or should have, a metadata file
    kind: str = "log"

    @property
    def metadata(self) -> Entry | None:
        return next((file for file in self.files if posixpath.basename(file.name) == METADATA), None)

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        reader = LogReader(self.root, {})
        survey = Survey(reader, [], {})
        topics = Topics(survey, poses=poses)
        for file in self.logs:
            scanned = Scanned()
            try:
                self._scan(file, scanned, survey, topics, threads)
            except (RecordingError, *UNPACKING_ERRORS) as error:
                cause = (
                    str(error)
                    if isinstance(error, RecordingError)
                    else f"{self.root / file.name}: {error}; check the file"
                )
                if file == self.logs[-1] and not survey.details:
                    raise RecordingError(cause) from error
                survey.damage.append(cause)  # a recorder that dies can leave its newest file empty
                continue
            survey.details[file.name], reader.channels[file.name] = scanned, scanned.contents.channels
            survey.damage += [f"{file.name}: {damage}" for damage in scanned.contents.damage[:3]]
            survey.whole_files |= is_packed(file.name) or (
                extension(file.name) == "db3" and needs_copy(self.root / file.name)
            )
        topics.finish({channel for channels in reader.channels.values() for channel in channels.values()})
        survey.damage += self._metadata_damage()
        return survey

    def _scan(self, file: Entry, scanned: Scanned, survey: Survey, topics: Topics, threads: Threads) -> None:
        channels = scanned.contents.channels
        for block, chunk in container_of(file.name).scan(self.root, file, scanned.contents, threads):
            _drop_orphans(chunk, channels)
            if chunk.damage:
                scanned.contents.damage.append(f"the chunk at byte {block.start} {chunk.damage}")
            messages = [(message.channel, message) for message in chunk.messages if message.channel is not None]
            frames = tuple(filter(None, (topics.add(channels[number], message) for number, message in messages)))
            scanned.counts.update(number for number, _ in messages)
            scanned.compressed_messages |= any(message.data[:4] == ros.ZSTD for _, message in messages[:1])
            times = [*scanned.span, *(message.time for _, message in messages)]
            scanned.span = times and [min(times), max(times)]
            survey.blocks.append(block._replace(frames=frames, size=sum(len(m.data) for m in chunk.messages)))

    def _metadata_damage(self) -> list[str]:
        if not self.in_folder:
            return []
        where = posixpath.join(self.name, METADATA)
        if self.metadata is None:
            return [f"{where}: missing, so the recorder did not stop cleanly"]
        text = (self.root / self.metadata.name).read().decode(errors="replace")
        listed = set(re.findall(r"[^\s/\"'\[,]+\.(?:db3|mcap)", text))
        if not listed:
            return [f"{where}: it lists no files, so the recorder did not stop cleanly"]
        present = "\n".join(file.name for file in self.logs)
        return [f"{where}: it lists {name}, which is missing" for name in sorted(listed) if name not in present]


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[LogRecording]:
    groups: dict[tuple[str, bool], list[tuple[int, Entry]]] = defaultdict(list)
    for name, file in files.items():
        folder, base = posixpath.split(name)
        if match := _NAME.fullmatch(base):
            # The recorder names its files after their folder. A file that is itself the source stays a file.
            named_so = match[2] and match[1] == (root / folder).name and not alone
            in_folder = match[3].lower() != "bag" and bool(named_so or posixpath.join(folder, METADATA) in files)
            groups[folder if in_folder else name, in_folder].append((int(match[2] or 0), file))
    found = []
    for (name, in_folder), numbered in groups.items():
        logs = [file for _, file in sorted(numbered)]
        beside = [file.name + ending for file in logs for ending in JOURNALS] + [posixpath.join(name, METADATA)]
        extras = [files[other] for other in beside if other in files]
        found.append(LogRecording(root, name, logs, logs + extras, in_folder, "ros2" if in_folder else extension(name)))
    return found
