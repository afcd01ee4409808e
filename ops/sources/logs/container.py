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


class Channel(NamedTuple):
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
    messages: list[Message] = field(default_factory=list)
    compression: str = ""
    damage: str | None = None


@dataclass
class Contents:
    """What a scan learns of a file beside its messages. It is complete when the scan ends."""

    channels: dict[int, Channel] = field(default_factory=dict)
    declarations: dict[Any, Any] = field(default_factory=dict)  # records to write again as they were
    damage: list[str] = field(default_factory=list)


class Container(Protocol):
    def scan(self, root: Location, file: Entry, contents: Contents, threads: Threads) -> Iterator[tuple[Block, Chunk]]:
        """Every block in stored order, without frames. A block's channels are in `contents` when it is yielded."""
        ...

    def load(self, root: Location, blocks: Sequence[Block], threads: Threads) -> Iterator[Chunk]: ...

    def pack(self, chunk: Chunk) -> Piece: ...

    def assemble(self, pieces: Iterable[Piece], contents: Contents, path: Path) -> None: ...


def ros2_name(kind: str) -> str:
    return kind if "/msg/" in kind else kind.replace("/", "/msg/", 1)


def compress(data: bytes, compression: str) -> bytes:
    if compression == "lz4":
        # ROS 1's reader takes only independent blocks with a content checksum and no stated size.
        size = lz4.frame.BLOCKSIZE_MAX1MB
        return lz4.frame.compress(data, block_size=size, block_linked=False, content_checksum=True, store_size=False)
    return bz2.compress(data) if compression == "bz2" else zstandard.compress(data) if compression == "zstd" else data


def decompress(data: memoryview, compression: str) -> bytes | bytearray | memoryview:
    """As much as `data` holds, if it is cut short. Raises ValueError if it is corrupt."""
    try:
        if compression in ("", "none"):
            return data
        if compression == "bz2":
            return bz2.BZ2Decompressor().decompress(data, MAX_CHUNK)
        if compression == "lz4":
            return _drained(lz4.frame.LZ4FrameDecompressor(), data)
        if compression == "zstd":
            return _read_zstd(data)
    except (OSError, RuntimeError, zstandard.ZstdError) as error:
        raise ValueError(f"{compression} cannot unpack it") from error
    raise ValueError(f"its compression {compression!r} is unknown")


def _drained(decompressor: Any, data: memoryview) -> bytes:
    """lz4 allocates whatever limit it is given, so it is asked for a little at a time."""
    pieces = [decompressor.decompress(bytes(data), 4 << 20)]
    while pieces[-1] and not decompressor.eof and len(pieces) < MAX_CHUNK >> 22:
        pieces.append(decompressor.decompress(b"", 4 << 20))
    return b"".join(pieces)


def _read_zstd(data: memoryview) -> bytearray:
    whole = bytearray()
    for piece in zstandard.ZstdDecompressor().read_to_iter(data, write_size=1 << 20):
        whole += piece
        if len(whole) > MAX_CHUNK:
            break
    return whole
