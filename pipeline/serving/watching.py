"""A saved model that follows its file."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pipeline.errors import UserError
from pipeline.saved.recommender import Recommender

log = logging.getLogger(__name__)


class Watched:
    def __init__(self, path: Path, load: Callable[[], Recommender]) -> None:
        self._path, self._load, self._lock = path, load, threading.Lock()
        self._model: Recommender | None = None
        self._stamp: tuple[int, ...] = ()
        self.fault: str | None = None
        """Why the file on disk is not the one that answers."""

    @property
    def model(self) -> Recommender:
        if self._model is None:
            self._read()
        if self._model is None:
            raise UserError(self.fault)
        return self._model

    def refresh(self) -> None:
        """The old model answers until the new one has."""
        if self._model is not None and self._current_stamp() != self._stamp:
            self._read()
            log.warning(
                f"The old model stays. {self.fault}" if self.fault else f"Read {self._path}"
            )

    def _read(self) -> None:
        with self._lock:
            self._stamp = self._current_stamp()
            try:
                model = self._load()
                model.recommend(model.catalogue.users[0], 1)
                self._model, self.fault = model, None
            except Exception as error:  # Whatever is wrong with a new file, the server goes on.
                self.fault = str(error)

    def _current_stamp(self) -> tuple[int, ...]:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()
