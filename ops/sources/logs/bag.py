"""ROS 1 bags, format 2.0: a header, chunks each followed by their indexes, then connections and chunk summaries."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...errors import RecordingError
from ...storage import Entry, Location
from ...threads import Threads
from ..recording import Block, Piece
from ..spans import read_spans
from .container import MAX_CHUNK, Channel, Chunk, LogHeader, Message, compress, decompress, ros2_name

MAGIC = b"#ROSBAG V2.0\n"
MESSAGE, HEADER, INDEX, CHUNK, CHUNK_INFO, CONNECTION = (bytes([code]) for code in range(2, 8))
_MAX_HEADER = 1 << 16
_U32, _TIME = struct.Struct("<I"), struct.Struct("<II")


class _Record(NamedTuple):
    """One record of a bag, which may be cut short."""

    fields: dict[bytes, bytes]
    head: bytes
    data: memoryview
    whole: bool


def _number(data: bytes | memoryview) -> int:
    return int.from_bytes(data, "little")


def _fields(head: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(head):
        stop = at + 4 + _number(head[at : at + 4])
        name, _, value = head[at + 4 : stop].partition(b"=")
        fields[name], at = value, stop
    return fields


def _records(data: memoryview) -> Iterator[_Record]:
    """Ends with a record that is not whole if the data is cut short or stops making sense."""
    at = 0
    while at < len(data):
        length = _number(data[at : at + 4])
        head = bytes(data[at + 4 : at + 4 + min(length, _MAX_HEADER)])
        start = at + length + 8
        at = start + _number(data[start - 4 : start])
        fields = _fields(head)
        yield (record := _Record(fields, head, data[start:at], at <= len(data) and b"op" in fields))
        if not record.whole:
            return


def _frame(head: bytes, data: bytes | memoryview) -> list[bytes | memoryview]:
    return [_U32.pack(len(head)), head, _U32.pack(len(data)), data]


def _record(op: bytes, data: bytes, **fields: bytes) -> bytes:
    pairs = [name.encode() + b"=" + value for name, value in {"op": op, **fields}.items()]
    return b"".join(_frame(b"".join(_U32.pack(len(pair)) + pair for pair in pairs), data))


def _stamp(time: int) -> bytes:
    return _TIME.pack(*divmod(time, 10**9))


def _unpack(span: memoryview) -> Chunk:
    outer = next(_records(span))
    chunk = Chunk(compression=outer.fields.get(b"compression", b"none").decode(errors="replace"))
    stated = _number(outer.fields.get(b"size", b""))
    try:
        # The recorder fills in a chunk's length as it closes it; until then the data is all that follows.
        data = memoryview(decompress(span[len(outer.head) + 8 :], chunk.compression, stated))
    except ValueError as error:
        chunk.damage = f"is corrupt ({error})"
        return chunk
    for fields, head, body, whole in _records(data):
        if whole and fields[b"op"] == MESSAGE and len(fields.get(b"time", b"")) == 8:
            seconds, nanoseconds = _TIME.unpack(fields[b"time"])
            chunk.messages.append(Message(_number(fields.get(b"conn", b"")), seconds * 10**9 + nanoseconds, head, body))
        elif whole and fields[b"op"] == CONNECTION:
            chunk.messages.append(Message(None, 0, head, body))
        else:
            chunk.damage = "ends early"
    if len(data) < stated:
        chunk.damage = "ends early"
    return chunk


def _declare(contents: LogHeader, head: bytes, data: bytes | memoryview) -> None:
    fields, details = _fields(head), _fields(bytes(data))
    topic, kind = (value.decode(errors="replace") for value in (fields.get(b"topic", b""), details.get(b"type", b"")))
    number = _number(fields.get(b"conn", b""))
    contents.channels.setdefault(number, Channel(topic, ros2_name(kind), "ros1"))
    contents.declarations.setdefault(number, b"".join(_frame(head, data)))


def _chunk_spans(stream: BinaryIO, stop: int, *, closed: bool, contents: LogHeader) -> Iterator[tuple[int, bytes]]:
    while (start := stream.tell()) < stop:
        prefix = stream.read(4)
        head = stream.read(min(_number(prefix), _MAX_HEADER) + 4)
        fields, length = _fields(head[:-4]), _number(head[-4:])
        if fields.get(b"op") not in (CHUNK, INDEX, CONNECTION, CHUNK_INFO) or length > MAX_CHUNK:
            contents.damage.append(f"nothing can be read from byte {start} on")
            return
        data = stream.read(length if length or closed or fields[b"op"] != CHUNK else min(MAX_CHUNK, stop - start))
        if fields[b"op"] == CHUNK:
            yield start, b"".join([prefix, head, data])


class Bag:
    """The ROS 1 bag container."""

    def scan(self, root: Location, file: Entry, contents: LogHeader, threads: Threads) -> Iterator[tuple[Block, Chunk]]:
        location = root / file.name
        opening = location.read(0, min(file.size, 8192))
        header = next(_records(memoryview(opening)[len(MAGIC) :]), None) if opening.startswith(MAGIC) else None
        if header is None or header.fields.get(b"op") != HEADER:
            raise RecordingError(f"{location}: not a ROS 1 bag of format 2.0, or cut off in its header; check the file")
        if header.fields.get(b"encryptor"):
            raise RecordingError(f"{location}: the bag is encrypted; run `rosbag decrypt` on it first")

        index_at, summaries = _number(header.fields.get(b"index_pos", b"")), 0
        if 0 < index_at < file.size:
            for record in _records(memoryview(location.read(index_at, min(MAX_CHUNK, file.size - index_at)))):
                summaries += record.whole and record.fields[b"op"] == CHUNK_INFO
                if record.whole and record.fields[b"op"] == CONNECTION:
                    _declare(contents, record.head, record.data)
        if not index_at or summaries < _number(header.fields.get(b"chunk_count", b"")):
            contents.damage.append("the bag was cut short or never closed: it has no whole index")

        with location.open() as stream:
            stream.seek(len(MAGIC) + len(header.head) + 8 + len(header.data))
            spans = _chunk_spans(stream, min(index_at or file.size, file.size), closed=index_at > 0, contents=contents)
            for start, size, chunk in threads.compute(lambda s: (s[0], len(s[1]), _unpack(memoryview(s[1]))), spans):
                for message in chunk.messages:
                    if message.channel is None:
                        _declare(contents, message.head, message.data)
                yield Block(file, (), start, start + size), chunk

    def load(self, root: Location, blocks: Sequence[Block], threads: Threads) -> Iterator[Chunk]:
        return threads.compute(_unpack, (span for _, span in read_spans(root, blocks, threads)))

    def pack(self, chunk: Chunk) -> Piece:
        body: list[bytes | memoryview] = []
        index: dict[int, list[bytes]] = defaultdict(list)
        size = 0
        for message in chunk.messages:
            if message.channel is not None:
                index[message.channel].append(_stamp(message.time) + _U32.pack(size))
            body += _frame(message.head, message.data)
            size += len(message.head) + len(message.data) + 8
        if not (times := [message.time for message in chunk.messages if message.channel is not None]):
            return None, b""
        data = compress(b"".join(body), chunk.compression)
        records = [_record(CHUNK, data, compression=chunk.compression.encode(), size=_U32.pack(size))]
        records += [
            _record(INDEX, b"".join(rows), ver=_U32.pack(1), conn=_U32.pack(number), count=_U32.pack(len(rows)))
            for number, rows in index.items()
        ]
        return (min(times), max(times), [(number, len(rows)) for number, rows in index.items()]), b"".join(records)

    def assemble(self, pieces: Iterable[Piece], contents: LogHeader, path: Path) -> None:
        summaries = []
        with path.open("wb") as out:
            out.write(MAGIC + _header(0, 0, 0))
            for summary, data in pieces:
                if summary:
                    first, last, counts = summary
                    summaries.append(
                        _record(
                            CHUNK_INFO,
                            b"".join(_TIME.pack(*count) for count in counts),
                            ver=_U32.pack(1),
                            chunk_pos=struct.pack("<Q", out.tell()),
                            start_time=_stamp(first),
                            end_time=_stamp(last),
                            count=_U32.pack(len(counts)),
                        )
                    )
                    out.write(data)
            index_at = out.tell()
            out.writelines([*contents.declarations.values(), *summaries])
            out.seek(len(MAGIC))
            out.write(_header(index_at, len(contents.declarations), len(summaries)))


def _header(index_at: int, connections: int, chunks: int) -> bytes:
    """Padded as rosbag pads it, so that its tools can rewrite it in place."""
    fields = {
        "index_pos": struct.pack("<Q", index_at),
        "conn_count": _U32.pack(connections),
        "chunk_count": _U32.pack(chunks),
    }
    return _record(HEADER, b" " * (4096 + 8 - len(_record(HEADER, b"", **fields))), **fields)
