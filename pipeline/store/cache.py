"""A cache of byte strings that survives interruption and can be shared by processes."""

import logging
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from pipeline.messages.errors import UserError
from pipeline.store.files import cache_folder

log = logging.getLogger(__name__)

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# The folder's name holds the format version, so that releases never misread each other's entries.
_LAYOUT = "v1"
_SCHEMA = """CREATE TABLE IF NOT EXISTS entries
    (key TEXT PRIMARY KEY, value BLOB NOT NULL, seconds REAL NOT NULL, checksum INTEGER NOT NULL)"""


class Entry(NamedTuple):
    value: bytes
    seconds: float = 0.0
    """What it took to make."""


class Cache:
    """One SQLite file. An entry that fails its checksum is absent, and a damaged file is empty."""

    def __init__(self, name: str) -> None:
        self.path: Path = cache_folder() / _LAYOUT / f"{name}.sqlite"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._database = self._connect()
        self._execute(_SCHEMA, [()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def get(self, keys: Iterable[str]) -> dict[str, Entry]:
        query = "SELECT key, value, seconds, checksum FROM entries WHERE key = ?"
        rows = self._execute(query, [(key,) for key in keys])
        return {
            key: Entry(value, seconds)
            for key, value, seconds, checksum in rows
            if zlib.crc32(value) == checksum
        }

    def put(self, entries: Mapping[str, Entry]) -> None:
        """Store all of the entries or none."""
        rows = [(key, *entry, zlib.crc32(entry.value)) for key, entry in entries.items()]
        self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=600, check_same_thread=False)

    def _execute(self, statement: str, arguments: list[tuple]) -> list[tuple]:
        try:
            with self._lock:
                return self._run(statement, arguments)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The cache {self.path} cannot be used: {error}. If the disk is full, free space "
                "or set RECEVAL_CACHE to another folder."
            ) from None

    def _run(self, statement: str, arguments: list[tuple], may_renew: bool = True) -> list[tuple]:
        try:
            with self._database as database:
                return [row for given in arguments for row in database.execute(statement, given)]
        except sqlite3.DatabaseError as error:
            if not may_renew or error.sqlite_errorcode & 0xFF not in _DAMAGED:
                raise
        log.warning(f"The cache {self.path} was damaged, and is made anew.")
        self._database.close()
        self.path.unlink(missing_ok=True)
        self._database = self._connect()
        self._database.execute(_SCHEMA)
        return self._run(statement, arguments, may_renew=False)
