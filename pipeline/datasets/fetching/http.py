"""Resumable downloads of large files, and bounded fetches of small ones."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from filelock import FileLock

from pipeline.datasets.fetching.addresses import stream_untrusted
from pipeline.datasets.fetching.hosts import (
    FAILURES,
    Session,
    cause_of,
    has_bad_certificate,
    is_passing,
)
from pipeline.datasets.options import DownloadOptions, is_url
from pipeline.messages.errors import BadFileError, UnreachableError, UserError
from pipeline.messages.progress import progress
from pipeline.store.files import cache_folder, digest, file_digest, user_path, write_text

log = logging.getLogger(__name__)

# A server that drips bytes never trips the read timeout, so a small file has a deadline too.
DEADLINE_IN_TIMEOUTS = 3
# The same paths, at the address that their owner now uses.
MOVED = {"http://ecx.images-amazon.com/": "https://m.media-amazon.com/"}


def fetch(session: Session, url: str, megabytes: float) -> bytes:
    """A file that has moved is asked for at its old address only if the new one fails."""
    for old, new in MOVED.items():
        if url.startswith(old):
            try:
                return _fetch(session, new + url.removeprefix(old), megabytes)
            except BadFileError:
                with suppress(BadFileError):
                    return _fetch(session, url, megabytes)
                raise
    return _fetch(session, url, megabytes)


def _fetch(session: Session, url: str, megabytes: float) -> bytes:
    options = session.options
    limit = megabytes * 1e6
    too_large = BadFileError(f"larger than {megabytes:g} MB")

    def attempt() -> bytes:
        deadline = time.monotonic() + DEADLINE_IN_TIMEOUTS * options.timeout_seconds
        with stream_untrusted(session.client, url, options.allow_private_addresses) as response:
            response.raise_for_status()
            if int(response.headers.get("Content-Length", 0)) > limit:
                raise too_large
            body = bytearray()
            for piece in response.iter_bytes():
                body += piece
                if len(body) > limit:
                    raise too_large
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("too slow")
            return bytes(body)

    try:
        return session.patiently(url, attempt)
    except FAILURES as error:
        raise (UnreachableError if is_passing(error) else BadFileError)(cause_of(error)) from None


def obtain(bases: Sequence[str], name: str, options: DownloadOptions) -> Path:
    """A public dataset's file, from a folder, or from under the first address that gives it."""
    if not is_url(bases[0]):
        folder = user_path(bases[0])
        for path in (folder / name, folder / name.removesuffix(".gz")):
            if path.is_file():
                return path
        raise UserError(f"{folder} has no {name}. Put it there, or change dataset.source.")
    urls = [f"{base.rstrip('/')}/{name}" for base in bases]
    faults: dict[str, Exception] = {}
    for url in sorted(urls, key=lambda url: not _place_of(url).exists()):
        try:
            return _download(url, options)
        except FAILURES as error:
            faults[url] = error
    may_pass = any(is_passing(x) and not has_bad_certificate(x) for x in faults.values())
    raise UserError(
        "".join(f"{url} could not be downloaded: {cause_of(x)}.\n" for url, x in faults.items())
        + ("Run again to resume, or set" if may_pass else "Set")
        + " dataset.source to another address or to a folder that holds the file."
    )


def _place_of(url: str) -> Path:
    return cache_folder() / "downloads" / digest(url)[:16] / Path(urlsplit(url).path).name


def _download(url: str, options: DownloadOptions) -> Path:
    """The file's place in the cache. An interrupted download goes on where it stopped."""
    target = _place_of(url)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / "lock"), Session(options) as session:
        record = target.with_name("sha256")
        if target.exists() and record.exists() and record.read_bytes() != _sum(target):
            log.warning(f"{target} has changed since it was downloaded, so it is fetched again.")
            target.unlink()
        if not target.exists():
            record.unlink(missing_ok=True)
            session.patiently(url, lambda: _resume(session, url, target))
        if not record.exists():
            write_text(record, _sum(target).decode())
    return target


def checksums(*files: Path) -> list[str]:
    """For the record of a run, so that another can tell whether it has the same data."""
    return [f"{file.name} has the SHA-256 {file_digest(file)}." for file in files]


def _sum(file: Path) -> bytes:
    return file_digest(file).encode()


def _resume(session: Session, url: str, target: Path) -> None:
    options = session.options
    partial = target.with_name("partial")
    version = target.with_name("version")
    reached = partial.stat().st_size if partial.exists() else 0
    headers = {}
    if partial.exists() and version.exists():
        headers["Range"] = f"bytes={reached}-"
        if known := version.read_text():
            headers["If-Range"] = known  # The server starts afresh if the file has changed.
    with session.client.stream("GET", url, headers=headers) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE and headers:
            partial.unlink()
            return _resume(session, url, target)
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise httpx.HTTPError("the server sent a web page in its place")
        resumed = response.status_code == httpx.codes.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as file:
            version.write_text(
                response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            )
            done = file.tell()
            left = int(response.headers.get("Content-Length", 0))
            _limit_size(done + left, url, options)
            size = done + left if left else None
            units = {"unit": "B", "unit_scale": True}
            with progress(desc=target.name, total=size, initial=done, **units) as bar:
                for piece in response.iter_raw():
                    _limit_size(file.tell() + len(piece), url, options)
                    bar.update(file.write(piece))
                    if file.tell() > reached:  # A server that cannot resume sends the start again.
                        session.host(url).advance()
    partial.replace(target)


def _limit_size(size: int, url: str, options: DownloadOptions) -> None:
    if size > options.max_file_gigabytes * 1e9:
        raise UserError(
            f"{url} is larger than the limit of {options.max_file_gigabytes:g} GB. If that is "
            "right, raise download.max_file_gigabytes."
        )
