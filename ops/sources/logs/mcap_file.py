"""MCAP of any profile: records of a type, a length and a body, most of them inside compressed chunks."""

import io
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

from isal.isal_zlib import crc32
from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC as MAGIC

from ...errors import RecordingError
from ...storage import Entry, Location
from ...threads import Threads
from ..recording import Block, Piece
from ..spans import UNPACKING_ERRORS, is_packed, open_unpacked, read_spans
from .container import MAX_CHUNK, Channel, Chunk, LogHeader, Message, compress, decompress, ros2_name

_FRAME = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_CHUNK = struct.Struct("<QQQII")  # first and last time, size, CRC, length of the compression's name
_FOOTER = struct.Struct("<BQQQI8s")
_LOOSE_BLOCK = 1 << 20  # bytes of records outside chunks that make a block
_DECLARATIONS = (Opcode.HEADER, Opcode.SCHEMA, Opcode.CHANNEL)
_OUTSIDE_CHUNKS = (Opcode.ATTACHMENT, Opcode.METADATA)


def _read(kind: Any, body: bytes | memoryview) -> Any:
    return kind.read(ReadDataStream(io.BytesIO(body)))


def _written(*things: Any) -> bytes:
    builder = RecordBuilder()
    for thing in things:
        thing.write(builder)
    return builder.end()


def _framed(opcode: int, *body: bytes | memoryview) -> bytes:
    return b"".join([_FRAME.pack(opcode, sum(map(len, body))), *body])


def _unpack_chunk(body: memoryview, chunk: Chunk, *, whole: bool) -> None:
    try:
        _, _, size, checksum, length = _CHUNK.unpack_from(body)
        chunk.compression = str(body[_CHUNK.size : _CHUNK.size + length], "utf-8")
        data = decompress(body[_CHUNK.size + length + 8 :], chunk.compression, size)
        if whole and (len(data) != size or checksum not in (0, crc32(data))):
            raise ValueError("its checksum is wrong")
    except (ValueError, struct.error) as error:
        chunk.damage = f"is corrupt ({error})" if whole else "ends early"
    else:
        _unpack(memoryview(data), chunk)


def _unpack(data: memoryview, chunk: Chunk | None = None) -> Chunk:
    nested, chunk, at = chunk is not None, chunk or Chunk(), 0
    while at < len(data):
        opcode, length = _FRAME.unpack_from(data, at) if at + _FRAME.size <= len(data) else (0, 1)
        body = data[at + _FRAME.size : at + _FRAME.size + length]
        at += _FRAME.size + length
        if opcode == Opcode.CHUNK and not nested:
            _unpack_chunk(body, chunk, whole=at <= len(data))
        if at > len(data) or not opcode or (opcode == Opcode.MESSAGE and length < _MESSAGE.size):
            chunk.damage = "ends early"
            break
        if opcode == Opcode.MESSAGE:
            channel, _, time, _ = _MESSAGE.unpack_from(body)
            chunk.messages.append(Message(channel, time, body[: _MESSAGE.size], body[_MESSAGE.size :]))
        elif opcode in (*_DECLARATIONS, *_OUTSIDE_CHUNKS) or opcode >= 0x80:  # the last are private to their writer
            chunk.messages.append(Message(None, 0, opcode, body))
    return chunk


def _declare(contents: LogHeader, chunk: Chunk) -> None:
    for message in chunk.messages:
        if message.channel is not None or message.head not in _DECLARATIONS:
            continue
        number = 0 if message.head == Opcode.HEADER else int.from_bytes(message.data[:2], "little")
        try:
            if message.head == Opcode.CHANNEL:
                channel = _read(records.Channel, message.data)
                schema = contents.declarations.get((Opcode.SCHEMA, channel.schema_id))
                kind = ros2_name(_read(records.Schema, schema).name) if schema else ""
                qos = channel.metadata.get("offered_qos_profiles", "")
                contents.channels.setdefault(number, Channel(channel.topic, kind, channel.message_encoding, qos))
        except (McapError, ValueError, struct.error):
            chunk.damage = "has a corrupt channel"
        else:
            contents.declarations.setdefault((message.head, number), bytes(message.data))


def _spans(stream: BinaryIO, contents: LogHeader) -> Iterator[tuple[int, bytes]]:
    """Each chunk alone, and the records between chunks in runs."""
    start, loose, ended = len(MAGIC), bytearray(), False
    while not ended:
        try:
            frame = stream.read(_FRAME.size)
            opcode, length = _FRAME.unpack(frame) if len(frame) == _FRAME.size else (0, 0)
            record = frame + stream.read(min(length, MAX_CHUNK)) if opcode else b""
        except UNPACKING_ERRORS:
            opcode, length, record = 0, 0, b""
        if len(record) != _FRAME.size + length:
            contents.damage.append(f"the log was cut short or never closed: it stops at byte {start + len(loose)}")
        ended = len(record) != _FRAME.size + length or opcode in (Opcode.DATA_END, Opcode.FOOTER)
        apart = ended or opcode in (Opcode.CHUNK, Opcode.MESSAGE_INDEX)
        if loose and (apart or len(loose) >= _LOOSE_BLOCK):
            yield start, bytes(loose)
            start, loose = start + len(loose), bytearray()
        if not apart:
            loose += record
            continue
        if opcode == Opcode.CHUNK:
            yield start, record
        start += len(record)


def _read_summary(location: Location, size: int, contents: LogHeader) -> bool:
    """Whether the file has its footer. The summary names the channels even if their own chunk is lost."""
    if size < _FOOTER.size + len(MAGIC):
        return False
    opcode, _, start, _, _, magic = _FOOTER.unpack(location.read(size - _FOOTER.size, _FOOTER.size))
    if (whole := (opcode, magic) == (Opcode.FOOTER, MAGIC)) and 0 < start < size - _FOOTER.size:
        _declare(contents, _unpack(memoryview(location.read(start, min(MAX_CHUNK, size - _FOOTER.size - start)))))
    return whole


def _pack_chunk(messages: list[Message], compression: str) -> tuple[dict[str, Any], bytes]:
    body = bytearray()
    index: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for message in messages:
        if message.channel is None:
            body += _framed(message.head, message.data)
        else:
            index[message.channel].append((message.time, len(body)))
            body += _framed(Opcode.MESSAGE, message.head, message.data)
    if not (times := [message.time for message in messages if message.channel is not None]):
        return {}, bytes(body)
    packed = compress(bytes(body), compression)
    common = {"message_start_time": min(times), "message_end_time": max(times), "uncompressed_size": len(body)}
    data = [_written(records.Chunk(compression, packed, uncompressed_crc=crc32(body), **common))]
    data += [_written(records.MessageIndex(channel, rows)) for channel, rows in index.items()]
    summary = {
        "chunk": common | {"compression": compression, "compressed_size": len(packed), "chunk_length": len(data[0])},
        "indexes": [(c, len(rows), len(part)) for (c, rows), part in zip(index.items(), data[1:], strict=True)],
    }
    return summary, b"".join(data)


class _Summary:
    """The indexes and statistics at the end of a file."""

    def __init__(self) -> None:
        self.chunks: list[records.ChunkIndex] = []
        self.attachments: list[records.AttachmentIndex] = []
        self.metadata: list[records.MetadataIndex] = []
        self.counts: Counter[int] = Counter()

    def note(self, summary: dict[str, Any], data: memoryview, start: int) -> None:
        if "chunk" in summary:
            offsets, at = {}, start + summary["chunk"]["chunk_length"]
            for channel, count, length in summary["indexes"]:
                offsets[channel], at = at, at + length
                self.counts[channel] += count
            located = {"message_index_offsets": offsets, "message_index_length": at - min(offsets.values())}
            self.chunks.append(records.ChunkIndex(chunk_start_offset=start, **located, **summary["chunk"]))
        elif data[0] == Opcode.ATTACHMENT:
            it = _read(records.Attachment, data[_FRAME.size :])
            self.attachments.append(
                records.AttachmentIndex(
                    start, len(data), it.log_time, it.create_time, len(it.data), it.name, it.media_type
                )
            )
        elif data[0] == Opcode.METADATA:
            self.metadata.append(
                records.MetadataIndex(start, len(data), _read(records.Metadata, data[_FRAME.size :]).name)
            )

    def ending(self, declared: dict[int, list[bytes]], start: int) -> bytes:
        statistics = records.Statistics(
            attachment_count=len(self.attachments),
            channel_count=len(declared[Opcode.CHANNEL]),
            channel_message_counts=dict(self.counts),
            chunk_count=len(self.chunks),
            message_count=self.counts.total(),
            message_end_time=max((chunk.message_end_time for chunk in self.chunks), default=0),
            message_start_time=min((chunk.message_start_time for chunk in self.chunks), default=0),
            metadata_count=len(self.metadata),
            schema_count=len(declared[Opcode.SCHEMA]),
        )
        groups = {
            Opcode.SCHEMA: b"".join(declared[Opcode.SCHEMA]),
            Opcode.CHANNEL: b"".join(declared[Opcode.CHANNEL]),
            Opcode.STATISTICS: _written(statistics),
            Opcode.CHUNK_INDEX: _written(*self.chunks),
            Opcode.ATTACHMENT_INDEX: _written(*self.attachments),
            Opcode.METADATA_INDEX: _written(*self.metadata),
        }
        offsets, at = [], start
        for opcode, group in groups.items():
            offsets += [records.SummaryOffset(opcode, at, len(group))] if group else []
            at += len(group)
        data = b"".join(groups.values()) + _written(*offsets) + _written(records.Footer(start, at, 0))[:-4]
        return data + struct.pack("<I", crc32(data)) + MAGIC


class Mcap:
    """The MCAP container."""

    def scan(self, root: Location, file: Entry, contents: LogHeader, threads: Threads) -> Iterator[tuple[Block, Chunk]]:
        location = root / file.name
        with open_unpacked(location) as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                raise RecordingError(f"{location}: not an MCAP file, or cut off in its header; check the file")
            whole = is_packed(file.name) or _read_summary(location, file.size, contents)
            spans = _spans(stream, contents)
            for start, size, chunk in threads.compute(lambda s: (s[0], len(s[1]), _unpack(memoryview(s[1]))), spans):
                _declare(contents, chunk)
                yield Block(file, (), start, start + size), chunk
        if not (whole or contents.damage):
            contents.damage.append("the log was cut short: it has no whole summary")

    def load(self, root: Location, blocks: Sequence[Block], threads: Threads) -> Iterator[Chunk]:
        return threads.compute(_unpack, (span for _, span in read_spans(root, blocks, threads)))

    def pack(self, chunk: Chunk) -> Piece:
        """Messages, and the records among them, go into chunks. Assembly declares schemas and channels."""
        packed: list[tuple[dict[str, Any], bytes]] = []
        kept = (
            message for message in chunk.messages if message.channel is not None or message.head not in _DECLARATIONS
        )
        for outside, run in groupby(kept, lambda message: message.channel is None and message.head in _OUTSIDE_CHUNKS):
            if outside:
                packed += [({}, _framed(message.head, message.data)) for message in run]
            else:
                packed.append(_pack_chunk(list(run), chunk.compression))
        return [(summary, len(data)) for summary, data in packed], b"".join(data for _, data in packed)

    def assemble(self, pieces: Iterable[Piece], contents: LogHeader, path: Path) -> None:
        declared: dict[int, list[bytes]] = defaultdict(list)
        for (opcode, _), body in contents.declarations.items():
            declared[opcode].append(_framed(opcode, body))
        summary = _Summary()
        with path.open("wb") as out:
            out.writelines([MAGIC, *(record for opcode in _DECLARATIONS for record in declared[opcode])])
            for summaries, data in pieces:
                at = 0
                for described, length in summaries:
                    summary.note(described, memoryview(data)[at : at + length], out.tell() + at)
                    at += length
                out.write(data)
            out.write(_written(records.DataEnd(0)))
            out.write(summary.ending(declared, out.tell()))
