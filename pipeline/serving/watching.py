"""A saved model that follows its file."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.messages.errors import UserError
from pipeline.saved.recommender import Recommender
from pipeline.store.files import file_digest

log = logging.getLogger(__name__)

SECONDS_BETWEEN_TRIES = 5


class Loaded(NamedTuple):
    model: Recommender
    version: str
    """The start of its file's SHA-256."""


class Watched:
    def __init__(self, path: Path, load: Callable[[], Recommender], is_saved: bool = True) -> None:
        """`is_saved` is false for a model of the last run, which lacks the test rows."""
        self.is_saved = is_saved
        self._path = path
        self._load = load
        self._lock = threading.Lock()
        self._loaded: Loaded | None = None
        self._stamp: tuple[int, ...] = ()
        self._tried_at = 0.0
        self.fault: str | None = None
        """Why the file on disk is not the one that answers."""

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    @property
    def loaded(self) -> Loaded:
        if self._loaded is None:
            with self._lock:
                if self._loaded is None:
                    self._read()
        if self._loaded is None:
            raise UserError(self.fault)
        return self._loaded

    @property
    def model(self) -> Recommender:
        return self.loaded.model

    def refresh(self) -> None:
        """The old model answers until the new one has. A failed reading is tried again."""
        is_due = self.fault and time.monotonic() > self._tried_at + SECONDS_BETWEEN_TRIES
        if self._loaded is None or not (is_due or self._current_stamp() != self._stamp):
            return
        earlier = self.fault
        with self._lock:
            self._read(prepare=load_encoder)
        if not self.fault:
            log.warning(f"Read {self._path}")
        elif self.fault != earlier:
            log.warning(f"The old model stays. {self.fault}")

    def _read(self, prepare: Callable[[Recommender], None] = lambda model: None) -> None:
        self._stamp = self._current_stamp()
        try:
            model = self._load()
            version = file_digest(self._path)[:12]
            model.recommend(model.catalogue.users[0], 1)
            prepare(model)
            self._loaded = Loaded(model, version)
            self.fault = None
        except Exception as error:  # Whatever is wrong with a new file, the server goes on.
            self.fault = str(error)
        self._tried_at = time.monotonic()

    def _current_stamp(self) -> tuple[int, ...]:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()


def load_encoder(model: Recommender) -> None:
    """So that no caller waits for it. Lists do not need it."""
    if model.content and model.content.searched:
        try:
            model.search("a", 1)
        except (UserError, OSError) as error:
            log.warning(f"Warning: search will not work. {error}")
