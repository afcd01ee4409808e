"""A log written back with its camera messages replaced, and every other byte of meaning untouched."""

import io
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML

from ..keys import digest
from ..sources.logs.container import Channel, Chunk
from ..sources.logs.recording import METADATA, LogRecording, Scanned, container_of, extension
from ..sources.recording import Block, Piece, Reader, Survey
from ..sources.spans import is_packed
from .files import reencode
from .parts import PartWriter, join, with_parts
from .sink import Item, Layout, Order, Output, Publisher, Tally, Writer


@dataclass
class _ChunkPacker:
    """Packs one chunk again, with its frames replaced."""

    block: Block
    chunk: Chunk = field(default_factory=Chunk)
    replacements: dict[int, bytes] = field(default_factory=dict)

    def add(self, item: Item, rendered: bytes | None) -> None:
        if item.packet.frame is None:
            self.chunk = item.packet.content
        elif rendered is not None:
            self.replacements[item.packet.content[0]] = rendered

    def finish(self) -> Piece:
        for at, data in self.replacements.items():
            self.chunk.messages[at] = self.chunk.messages[at]._replace(data=data)
        return container_of(self.block.file.name).pack(self.chunk)


@dataclass(frozen=True)
class _LogPacking:
    """How a log's messages are encoded and packed."""

    lossless: bool

    def render(self, item: Item, reader: Reader) -> bytes | None:
        return reencode(item, lossless=self.lossless)

    def begin(self, block: Block) -> _ChunkPacker:
        return _ChunkPacker(block)


def _timing(files: list[Scanned]) -> dict[str, Any]:
    times = [time for file in files for time in file.span] or [0]
    return {
        "starting_time": {"nanoseconds_since_epoch": min(times)},
        "duration": {"nanoseconds": max(times) - min(times)},
        "message_count": sum(file.counts.total() for file in files),
    }


def _rebuilt_metadata(files: dict[str, Scanned]) -> bytes:
    """What `ros2 bag reindex` would write."""
    yaml, counts = YAML(typ="safe"), Counter[Channel]()
    for file in files.values():
        counts.update({channel: file.counts[number] for number, channel in file.contents.channels.items()})
    # From version 9, QoS policies are words, and the profiles are YAML and no longer a string of it.
    modern = any(re.search(r"history: [a-z]", channel.qos) for channel in counts)
    topics = [
        {
            "topic_metadata": {
                "name": channel.topic,
                "type": channel.kind,
                "serialization_format": channel.serialisation,
                "offered_qos_profiles": (yaml.load(channel.qos) or []) if modern else channel.qos,
                "type_description_hash": "",
            },
            "message_count": count,
        }
        for channel, count in counts.items()
    ]
    first = next(iter(files))
    mode = "FILE" if is_packed(first) else "MESSAGE" if files[first].compressed_messages else ""
    information = {
        "version": 9 if modern else 5,
        "storage_identifier": "mcap" if extension(first) == "mcap" else "sqlite3",
        "relative_file_paths": [posixpath.basename(name) for name in files],
        "files": [{"path": posixpath.basename(name), **_timing([file])} for name, file in files.items()],
        "topics_with_message_count": topics,
        "compression_format": mode and "zstd",
        "compression_mode": mode,
        "custom_data": {},
        "ros_distro": "",
        **_timing(list(files.values())),
    }
    yaml.default_flow_style = False
    yaml.dump({"rosbag2_bagfile_information": information}, text := io.BytesIO())
    return text.getvalue()


@dataclass
class LogSink:
    """The sink of a bag or MCAP log."""

    log: LogRecording
    order: Order

    def foreseen(self) -> list[Output]:
        key = digest(self.order.recipe, self.log.files)  # a file's frames have neighbours in the next
        outputs = [Output(file.name.removesuffix(".active"), digest(key, file), file) for file in self.log.logs]
        if self.log.in_folder:
            outputs.append(Output(posixpath.join(self.log.name, METADATA), key, self.log.metadata or self.log.logs[0]))
        return outputs

    def prepare(self, layout: Layout) -> tuple[list[Output], Writer]:
        blocks = defaultdict(list)
        for index, block in layout.blocks():
            blocks[block.file].append(index)
        outputs = self.foreseen()
        outputs[: len(self.log.logs)] = (
            with_parts(log, blocks[log.input], layout) for log in outputs[: len(self.log.logs)]
        )
        return outputs, PartWriter(_LogPacking(self.order.lossless))

    def finalise(self, output: Output, survey: Survey, tally_of: Callable[[str], Tally], publisher: Publisher) -> None:
        if posixpath.basename(output.name) == METADATA:
            text = _rebuilt_metadata(survey.details) if survey.damage else (self.log.root / output.name).read()
            publisher.put(output, text, Tally())
        elif (scanned := survey.details.get(output.input.name)) is None:
            publisher.put(output, None, Tally())
        else:
            container = container_of(output.input.name)
            join(
                output,
                self.order.destination,
                lambda pieces, path: container.assemble(pieces, scanned.contents, path),
                tally_of,
                survey.damage,
                publisher,
            )
