"""Appending to the catalog's Delta tables and querying them."""

import random
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib import parse

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from ..ops.errors import InputError, TapetumError
from ..ops.storage import S3Path
from .schemas import TABLES, VIEWS, select_all
from .store import Store

Row = dict[str, Any]
Result = TypeVar("Result")
_COMPACT_EVERY = 100  # commits
_VACUUM_HOURS = 24  # for which files that were merged away stay, for readers under way
_LATER = ("logs", "samples")  # tables that a store gets with their first row


def _one_line(error: Exception) -> str:
    return " ".join(re.sub(r"\x1b\[[0-9;]*m|↳", "", str(error)).split())[:300]


def quote(text: str) -> str:
    """`text` as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"


class Catalog:
    """A store's Delta tables."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def _options(self) -> dict[str, str] | None:
        return self.store.location.settings() if isinstance(self.store.location, S3Path) else None

    def _address(self, name: str) -> str:
        table = self.store.table(name)
        if re.search(r"[\[\]|]", str(table)):
            raise InputError(f"{self.store.location}: Delta Lake cannot use a path with [, ] or |; change --store")
        return f"s3://{table.bucket}/{parse.quote(table.key)}" if isinstance(table, S3Path) else str(table)

    def _create(self, name: str) -> DeltaTable:
        return DeltaTable.create(self._address(name), TABLES[name], mode="ignore", storage_options=self._options())

    def _table(self, name: str) -> DeltaTable | None:
        try:
            return DeltaTable(self._address(name), storage_options=self._options())
        except TableNotFoundError:
            if name in _LATER:
                return None
            raise

    def _persistently(self, action: Callable[[], Result]) -> Result:
        """Writers that lose a race try again. Other errors get fewer tries."""
        patience = 60
        while True:
            try:
                return action()
            except (DeltaError, OSError) as error:
                patience -= 1 if isinstance(error, CommitFailedError) else 15
                if patience <= 0:
                    raise TapetumError(
                        f"{self.store.location}: the catalog failed ({_one_line(error)}); "
                        "check the store's free space and permissions, then run again"
                    ) from error
                self.store.exists()  # waits for an S3 server that has gone away
                time.sleep(random.uniform(0.02, 0.3))

    def create(self) -> None:
        """Make the store unless it is there."""
        if not self.store.exists():
            for name in TABLES.keys() - _LATER:
                self._persistently(partial(self._create, name))
            self.store.mark()
        self.store.settle()

    def append(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        data = pa.Table.from_pylist(list(rows), TABLES[name])

        def commit() -> None:
            table = self._table(name) or self._create(name)
            write_deltalake(table, data, mode="append", schema_mode="merge")  # an older table gains any new column
            if table.version() % _COMPACT_EVERY == 0:
                with suppress(CommitFailedError):  # another writer has compacted it
                    table.optimize.compact()
                    table.vacuum(_VACUUM_HOURS, dry_run=False, enforce_retention_duration=False)

        if len(data):
            self._persistently(commit)

    def sql(self, query: str, tables: Sequence[str] = tuple(TABLES)) -> list[Row]:
        if not self.store.exists():
            raise InputError(f"{self.store.location}: no catalog here yet; run a job, or check --store")
        tries = 3 if self.store.location.remote else 1  # a lost server and a wrong query look the same
        while True:
            session, tries = QueryBuilder(), tries - 1
            for name in tables:
                stored = []
                if table := self._persistently(partial(self._table, name)):
                    session.register(f"{name}_stored", table)
                    stored = [field.name for field in table.schema().fields]
                session.execute(f"CREATE VIEW {name}_log AS {select_all(name, stored)}").read_all()
                session.execute(f"CREATE VIEW {name} AS {VIEWS[name]}").read_all()
            try:
                return pa.table(session.execute(query).read_all()).to_pylist()
            except Exception as error:  # errors met while rows stream back have no class of their own
                if not (tries and self.store.exists()):
                    raise InputError(f"SQL: {_one_line(error)}; the tables are {', '.join(TABLES)}") from error
