"""Collect each item's picture from its file or address."""

from collections import Counter, deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import pandas as pd
from more_itertools import chunked
from tqdm import tqdm

from pipeline.cluster.pool import LOCAL, ClusterOptions
from pipeline.cluster.shards import through_cache
from pipeline.datasets.http import fetch_picture, open_client
from pipeline.datasets.options import DownloadOptions, is_url
from pipeline.errors import UserError
from pipeline.store.cache import Cache, Entry
from pipeline.store.pictures import BadPictureError, decode

# This many failures without one success mean a wrong folder or a dead host.
_HOPELESS_START = 50
SHARD_PICTURES = 128

Fetched = Entry | BadPictureError


class Failure(NamedTuple):
    item_id: str
    image: str
    cause: str


class PictureCollector:
    """Iterate for (item id, file content) in the table's order; `failures` holds the rest."""

    def __init__(
        self, items: pd.DataFrame, options: DownloadOptions, cluster: ClusterOptions = LOCAL
    ) -> None:
        self._items = items.loc[items["image"] != "", ["item_id", "image"]]
        self._options, self._workers = options, cluster.pool(partial(open_client, options))
        self.failures: list[Failure] = []

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        loads = tqdm(self._loads(), desc="pictures", total=len(self._items), unit="picture")
        for seen, (item, location, load) in enumerate(loads, start=1):
            try:
                yield item, load.result()
            except BadPictureError as error:
                self.failures.append(Failure(item, location, str(error)))
                self._stop_if_too_many(seen)

    def _loads(self) -> Iterator[tuple[str, str, Future[bytes]]]:
        with Cache("pictures") as cache, open_client(self._options) as client:
            pool = ThreadPoolExecutor(self._options.workers)
            window: deque[tuple[str, str, Future[bytes]]] = deque()
            running: dict[str, Future[bytes]] = {}  # Items that share an address share its fetch.
            try:
                for item, location, fetched in self._rows(cache):
                    if location not in running:
                        load = pool.submit(self._load, location, fetched, cache, client)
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
            for some in chunked(rows, SHARD_PICTURES)
        )
        fetch = partial(_fetch_all, options=self._options)
        for some, found, _ in through_cache(self._workers, cache, fetch, shards):
            yield from ((item, location, found.get(location)) for item, location in some)

    def _load(
        self, location: str, fetched: Fetched | None, cache: Cache, client: httpx.Client
    ) -> bytes:
        if not is_url(location):
            content = self._read(Path(location))
            decode(content)
            return content
        fetched = fetched or cache.get([location]).get(location)
        if fetched is None:
            fetched = _fetch(client, self._options, location)
            if isinstance(fetched, Entry):
                cache.put({location: fetched})
        if isinstance(fetched, BadPictureError):
            raise fetched
        return fetched.value

    def _read(self, path: Path) -> bytes:
        limit = self._options.max_image_megabytes
        try:
            if not path.is_file():
                raise BadPictureError("no such file")
            if path.stat().st_size > limit * 1e6:
                raise BadPictureError(f"larger than {limit:g} MB")
            return path.read_bytes()
        except OSError as error:
            raise BadPictureError(error.strerror) from None

    def _stop_if_too_many(self, seen: int) -> None:
        failed, share = len(self.failures), self._options.max_failure_share
        hopeless = failed == seen == _HOPELESS_START and share < 1
        if failed > share * len(self._items) or hopeless:
            causes = Counter(failure.cause for failure in self.failures).most_common(3)
            raise UserError(
                f"{failed:,} of the first {seen:,} pictures failed, such as "
                f"{self.failures[0].image}. Commonest causes: "
                f"{'; '.join(f'{cause} ({count:,})' for cause, count in causes)}.\n"
                "Check the paths or the connection and run again: what was fetched is kept. "
                "If a server is limiting requests, lower download.workers. To go on without "
                f"these pictures, raise download.max_failure_share (now {share:g}, at most 1)."
            )


def _fetch(client: httpx.Client, options: DownloadOptions, url: str) -> Fetched:
    try:
        decode(content := fetch_picture(client, url, options))
    except BadPictureError as error:
        return error
    return Entry(content)


def _fetch_all(
    client: httpx.Client, urls: Collection[str], options: DownloadOptions
) -> dict[str, Fetched]:
    with ThreadPoolExecutor(options.workers) as threads:
        return dict(zip(urls, threads.map(partial(_fetch, client, options), urls), strict=True))
