"""What the three log containers have in common.

rosbags and mcap read and write whole, healthy files in one process. To spread a log over workers, keep
what a power loss left, and leave connections byte for byte, the containers are handled chunk by chunk here.
"""

import bz2
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import lz4.frame
import zstandard

from ...storage import Entry, Location
from ...threads import Threads
from ..recording import Block, Piece

MAX_CHUNK = 1 << 30  # bytes, unpacked
_PIECE = 4 << 20  # bytes unpacked at a time


class Channel(NamedTuple):
    """A topic, and the type of its messages."""

    topic: str
    kind: str  # as ROS 2 spells it: sensor_msgs/msg/Image
    serialisation: str  # "ros1", "cdr", or one that is passed on unread
    qos: str = ""  # ROS 2's offered profiles, as YAML


class Message(NamedTuple):
    """A message, or with no channel, any other record that lies among them."""

    channel: int | None
    time: int
    head: Any  # the rest of the record, in the container's own terms
    data: bytes | memoryview


@dataclass
class Chunk:
    """The messages of one block, unpacked."""

    messages: list[Message] = field(default_factory=list)
    compression: str = ""
    damage: str | None = None


@dataclass
class LogHeader:
    """What a scan learns of a file beside its messages. It is complete when the scan ends."""

    channels: dict[int, Channel] = field(default_factory=dict)
    declarations: dict[Any, Any] = field(default_factory=dict)  # records to write again as they were
    damage: list[str] = field(default_factory=list)


class Container(Protocol):
    """A log's file format: how it is scanned, read and written again."""

    def scan(self, root: Location, file: Entry, contents: LogHeader, threads: Threads) -> Iterator[tuple[Block, Chunk]]:
        """Every block in stored order, without frames. A block's channels are in `contents` when it is yielded."""
        ...

    def load(self, root: Location, blocks: Sequence[Block], threads: Threads) -> Iterator[Chunk]: ...

    def pack(self, chunk: Chunk) -> Piece: ...

    def assemble(self, pieces: Iterable[Piece], contents: LogHeader, path: Path) -> None: ...


def ros2_name(kind: str) -> str:
    return kind if "/msg/" in kind else kind.replace("/", "/msg/", 1)


def compress(data: bytes, compression: str) -> bytes:
    if compression == "lz4":
        # ROS 1's reader takes only independent blocks with a content checksum and no stated size.
        size = lz4.frame.BLOCKSIZE_MAX1MB
        return lz4.frame.compress(data, block_size=size, block_linked=False, content_checksum=True, store_size=False)
    return bz2.compress(data) if compression == "bz2" else zstandard.compress(data) if compression == "zstd" else data


def decompress(data: memoryview, compression: str, stated: int) -> bytes | bytearray | memoryview:
    """As much as `data` holds, if it is cut short. Raises ValueError if it is corrupt.

    `stated` is its size unpacked, or 0 if the recorder never filled that in.
    """
    if compression in ("", "none"):
        return data
    whole, most = bytearray(), min(stated or MAX_CHUNK, MAX_CHUNK)
    try:
        for piece in _unpacked(data, compression):
            whole += piece
            if len(whole) > most:
                raise ValueError(f"it unpacks to more than {most} bytes")
    except (OSError, RuntimeError, zstandard.ZstdError) as error:
        raise ValueError(f"{compression} cannot unpack it") from error
    return whole


def _unpacked(data: memoryview, compression: str) -> Iterator[bytes]:
    if compression == "zstd":
        yield from zstandard.ZstdDecompressor().read_to_iter(data, write_size=_PIECE)
        return
    if compression not in ("bz2", "lz4"):
        raise ValueError(f"its compression {compression!r} is unknown")
    decompressor: Any = bz2.BZ2Decompressor() if compression == "bz2" else lz4.frame.LZ4FrameDecompressor()
    yield (piece := decompressor.decompress(bytes(data), _PIECE))
    while piece and not decompressor.eof:
        yield (piece := decompressor.decompress(b"", _PIECE))
