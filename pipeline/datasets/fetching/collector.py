"""Collect each item's picture or sound from its file or address."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from more_itertools import chunked, consume

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.cluster.shards import through_cache
from pipeline.datasets.fetching.hosts import Session
from pipeline.datasets.fetching.http import fetch
from pipeline.datasets.options import DownloadOptions, is_url
from pipeline.messages.errors import BadFileError, UnreachableError, UserError
from pipeline.messages.progress import progress
from pipeline.settings.modalities import Kind
from pipeline.store import pictures, sounds
from pipeline.store.cache import Cache, Entry
from pipeline.store.files import item_file

# This many failures without one success mean a wrong folder or a dead host.
_HOPELESS_START = 50
SHARD_FILES = 128

Fetched = Entry | BadFileError


class Failure(NamedTuple):
    item_id: str
    location: str
    cause: str


class _Medium(NamedTuple):
    name: str
    megabytes: float
    verify: Callable[[bytes], object]


def _medium(kind: Kind, options: DownloadOptions) -> _Medium:
    if kind != "audio":
        return _Medium("pictures", options.max_image_megabytes, pictures.decode)
    return _Medium("sounds", options.max_audio_megabytes, lambda x: consume(sounds.windows(x)))


class Collector:
    """Iterate for (item id, file content) in the table's order; `failures` holds the rest."""

    def __init__(
        self,
        inputs: pd.DataFrame,
        options: DownloadOptions,
        cluster: ClusterOptions = LOCAL,
        kind: Kind = "image",
    ) -> None:
        """`inputs` holds ids, and their files' paths or addresses."""
        self._items = inputs
        self._medium = _medium(kind, options)
        self._options = options
        self._workers = cluster.pool(partial(Session, options))
        self.failures: list[Failure] = []

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        loads = progress(self._loads(), desc=self._medium.name, total=len(self._items), unit="file")
        for seen, (item, location, load) in enumerate(loads, start=1):
            try:
                yield item, load.result()
            except BadFileError as error:
                if isinstance(error, UnreachableError) and not self._options.skip_unreachable:
                    raise UserError(
                        f"{location} could not be fetched: {error}. That may pass, so run again: "
                        "what was fetched is kept. If its host is gone for good, set "
                        "download.skip_unreachable to true."
                    ) from None
                self.failures.append(Failure(item, location, str(error)))
                self._stop_if_too_many(seen)

    def _loads(self) -> Iterator[tuple[str, str, Future[bytes]]]:
        with Cache(self._medium.name) as cache, Session(self._options) as session:
            pool = ThreadPoolExecutor(self._options.workers)
            window: deque[tuple[str, str, Future[bytes]]] = deque()
            running: dict[str, Future[bytes]] = {}  # Items that share an address share its fetch.
            try:
                for item, location, fetched in self._rows(cache):
                    if location not in running:
                        load = pool.submit(self._load, location, fetched, cache, session)
                        running[location] = load
                    window.append((item, location, running[location]))
                    if len(window) > 8 * self._options.workers:
                        yield (oldest := window.popleft())
                        running.pop(oldest[1], None)
                yield from window
            finally:
                pool.shutdown(cancel_futures=True)

    def _rows(self, cache: Cache) -> Iterator[tuple[str, str, Fetched | None]]:
        """On a cluster, each address comes with what a worker got from it."""
        rows = self._items.itertuples(index=False)
        if not self._workers.is_remote:
            yield from ((item, location, None) for item, location in rows)
            return
        shards = (
            (some, {location: None for _, location in some if is_url(location)})
            for some in chunked(rows, SHARD_FILES)
        )
        work = partial(_fetch_all, medium=self._medium)
        for some, found, _ in through_cache(self._workers, cache, work, shards):
            yield from ((item, location, found.get(location)) for item, location in some)

    def _load(
        self, location: str, fetched: Fetched | None, cache: Cache, session: Session
    ) -> bytes:
        if not is_url(location):
            content = self._read(item_file(location))
            self._medium.verify(content)
            return content
        fetched = fetched or cache.get([location]).get(location)
        if fetched is None:
            fetched = _fetch(session, self._medium, location)
            if isinstance(fetched, Entry):
                cache.put({location: fetched})
        if isinstance(fetched, BadFileError):
            raise fetched
        return fetched.value

    def _read(self, path: Path) -> bytes:
        limit = self._medium.megabytes
        try:
            if not path.is_file():
                raise BadFileError(why_absent(path))
            if path.stat().st_size > limit * 1e6:
                raise BadFileError(f"larger than {limit:g} MB")
            return path.read_bytes()
        except OSError as error:
            raise BadFileError(error.strerror) from None

    def _stop_if_too_many(self, seen: int) -> None:
        failed = len(self.failures)
        share = self._options.max_failure_share
        hopeless = failed == seen == _HOPELESS_START and share < 1
        if failed > share * len(self._items) or hopeless:
            causes = Counter(failure.cause for failure in self.failures).most_common(3)
            raise UserError(
                f"{failed:,} of the first {seen:,} {self._medium.name} failed, such as "
                f"{self.failures[0].location}. Commonest causes: "
                f"{'; '.join(f'{cause} ({count:,})' for cause, count in causes)}.\n"
                "Check the paths or the connection and run again: what was fetched is kept. "
                "To go on without "
                f"these files, raise download.max_failure_share (now {share:g}, at most 1)."
            )


def why_absent(path: Path) -> str:
    """Windows and macOS ignore letter case, so a table from there may have it wrong."""
    for part in (x for x in reversed([path, *path.parents]) if not os.path.exists(x)):  # noqa: PTH110
        if other := _by_folded_name(part.parent, int(time.monotonic())).get(part.name.casefold()):
            return f"no such file, but {other} differs only in letter case"
        break
    return "no such file"


@lru_cache(8)
def _by_folded_name(folder: Path, _second: int) -> dict[str, str]:
    return {x.name.casefold(): x.name for x in folder.glob("*")}


def _fetch(session: Session, medium: _Medium, url: str) -> Fetched:
    try:
        content = fetch(session, url, medium.megabytes)
        medium.verify(content)
    except BadFileError as error:
        return error
    return Entry(content)


def _fetch_all(session: Session, urls: Collection[str], medium: _Medium) -> dict[str, Fetched]:
    with ThreadPoolExecutor(session.options.workers) as threads:
        results = threads.map(partial(_fetch, session, medium), urls)
        return dict(zip(urls, results, strict=True))
