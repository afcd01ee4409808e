"""ROS 2 sqlite3 storage. A block is a run of rows of the `messages` table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import apsw
import apsw.ext

from ...errors import RecordingError, TapetumError
from ...storage import Entry, Location
from ...threads import Threads
from ..recording import Block, Piece
from .container import Channel, Chunk, LogHeader, Message
from .database import open_database

_BLOCK = 1 << 20  # bytes
_ROWS = "SELECT CAST(topic_id AS INTEGER), CAST(timestamp AS INTEGER), id, CAST(data AS BLOB) FROM messages"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _messages(connection: apsw.Connection, query: str, bindings: Sequence[int] = ()) -> Iterator[Message]:
    return (
        Message(channel or 0, time or 0, row, data or b"")
        for channel, time, row, data in connection.execute(query, bindings)
    )  # pyright: ignore


def _declare(connection: apsw.Connection, contents: LogHeader) -> None:
    """Every table and index as it was created, and the rows of all tables but the messages."""
    schema = "SELECT type, name, sql FROM sqlite_master WHERE type IN ('table', 'index') AND name NOT LIKE 'sqlite%'"
    for kind, name, statement in list(connection.execute(schema)):
        rows = []
        try:
            if kind == "table" and name != "messages":
                rows += connection.execute(f"SELECT * FROM {_quoted(str(name))}")
        except (apsw.CorruptError, UnicodeDecodeError):
            contents.damage.append(f"its table {name} is damaged")
        contents.declarations[kind, name] = statement, rows
    topics: Any = connection.execute("SELECT * FROM topics")  # the oldest bags have no column for QoS
    contents.channels |= {number: Channel(*map(str, fields[:4])) for number, *fields in topics}


class SqliteBag:
    """The ROS 2 sqlite3 container."""

    def scan(self, root: Location, file: Entry, contents: LogHeader, threads: Threads) -> Iterator[tuple[Block, Chunk]]:
        with open_database(root / file.name, file) as (connection, short):
            try:
                _declare(connection, contents)
            except (apsw.Error, UnicodeDecodeError, TypeError) as error:
                raise RecordingError(
                    f"{root / file.name}: not a readable ROS 2 bag ({error}); check the file"
                ) from error
            if short:
                contents.damage.append("the database was cut short")
            messages: list[Message] = []
            size = 0
            try:
                for message in _messages(connection, f"{_ROWS} ORDER BY id"):
                    if size >= _BLOCK:
                        yield Block(file, (), messages[0].head, len(messages)), Chunk(messages)
                        messages, size = [], 0
                    messages.append(message)
                    size += len(message.data) + 32
            except apsw.Error as error:
                if not short:
                    contents.damage.append(f"the database is corrupt ({error}); the messages after that are lost")
            yield Block(file, (), messages[0].head if messages else 0, len(messages)), Chunk(messages)

    def load(self, root: Location, blocks: Sequence[Block], threads: Threads) -> Iterator[Chunk]:
        """A block's `start` is its first row's id, and its `stop` the number of rows."""
        for file, group in groupby(blocks, lambda block: block.file):
            with open_database(root / file.name, file) as (connection, _):
                for block in group:
                    rows = _messages(
                        connection, f"{_ROWS} WHERE id >= ? ORDER BY id LIMIT ?", (block.start, block.stop)
                    )
                    yield Chunk(list(islice(rows, block.stop)))

    def pack(self, chunk: Chunk) -> Piece:
        rows = [(message.head, message.channel, message.time, len(message.data)) for message in chunk.messages]
        return rows, b"".join(message.data for message in chunk.messages)

    def assemble(self, pieces: Iterable[Piece], contents: LogHeader, path: Path) -> None:
        try:
            with closing(apsw.Connection(str(path))) as connection:
                connection.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").fetchall()
                with connection:
                    _fill(connection, pieces, contents)
        except (apsw.FullError, apsw.IOError) as error:
            raise TapetumError(
                f"{path.parent}: {error}; free some space, and the same command will carry on"
            ) from error
        except apsw.Error as error:
            raise RecordingError(
                f"a ROS 2 bag's tables are damaged ({error}); repair it with sqlite3's .recover"
            ) from error


def _fill(connection: apsw.Connection, pieces: Iterable[Piece], contents: LogHeader) -> None:
    for (_, name), (statement, rows) in contents.declarations.items():
        # The text comes from the log: run its first statement, which SQLite has checked is a CREATE, and no more.
        connection.execute(apsw.ext.query_info(connection, statement).first_query)
        if rows:
            connection.executemany(f"INSERT INTO {_quoted(name)} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    for rows, data in pieces:
        values, at = [], 0
        for *columns, length in rows:
            values.append((*columns, memoryview(data)[at : at + length]))
            at += length
        connection.executemany("INSERT INTO messages (id, topic_id, timestamp, data) VALUES (?, ?, ?, ?)", values)
