"""HTTP with retries: resumable downloads of large files, and bounded fetches of small ones."""

import logging
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import httpx
import tenacity
from filelock import FileLock

from pipeline.datasets.fetching.addresses import stream_untrusted
from pipeline.datasets.options import DownloadOptions, is_url
from pipeline.messages.errors import BadFileError, UserError
from pipeline.messages.progress import progress
from pipeline.store.files import cache_folder, digest, file_digest, user_path, write_text

log = logging.getLogger(__name__)

MAX_RETRY_AFTER_SECONDS = 120
# A server that drips bytes never trips the read timeout, so a small file has a deadline too.
DEADLINE_IN_TIMEOUTS = 3
_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_FAILURES = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)

T = TypeVar("T")


def open_client(options: DownloadOptions) -> httpx.Client:
    return httpx.Client(
        timeout=options.timeout_seconds,
        follow_redirects=True,
        limits=httpx.Limits(max_connections=options.workers),
        headers={"User-Agent": "multimodal-rec-eval", "Accept-Encoding": "identity"},
    )


def fetch(client: httpx.Client, url: str, megabytes: float, options: DownloadOptions) -> bytes:
    limit = megabytes * 1e6
    too_large = BadFileError(f"larger than {megabytes:g} MB")

    def attempt() -> bytes:
        deadline = time.monotonic() + DEADLINE_IN_TIMEOUTS * options.timeout_seconds
        with stream_untrusted(client, url, options.allow_private_addresses) as response:
            response.raise_for_status()
            if int(response.headers.get("Content-Length", 0)) > limit:
                raise too_large
            body = bytearray()
            for piece in response.iter_raw():
                body += piece
                if len(body) > limit:
                    raise too_large
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("too slow")
            return bytes(body)

    try:
        return _with_retries(attempt, options)
    except _FAILURES as error:
        raise BadFileError(_cause(error)) from None


def obtain(base: str, name: str, options: DownloadOptions) -> Path:
    """A public dataset's file, from under an address or from a folder."""
    if is_url(base):
        return download(f"{base.rstrip('/')}/{name}", options)
    for path in (user_path(base) / name, user_path(base) / name.removesuffix(".gz")):
        if path.is_file():
            return path
    raise UserError(f"{user_path(base)} has no {name}. Put it there, or change dataset.source.")


def download(url: str, options: DownloadOptions) -> Path:
    """The file's place in the cache. An interrupted download goes on where it stopped."""
    target = cache_folder() / "downloads" / digest(url)[:16] / Path(urlsplit(url).path).name
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / "lock"), open_client(options) as client:
        record = target.with_name("sha256")
        if target.exists() and record.exists() and record.read_bytes() != _sum(target):
            log.warning(f"{target} has changed since it was downloaded, so it is fetched again.")
            target.unlink()
        if not target.exists():
            record.unlink(missing_ok=True)
            try:
                _with_retries(lambda: _resume(client, url, target, options), options)
            except _FAILURES as error:
                raise UserError(
                    f"{url} could not be downloaded: {_cause(error)}. Run again to resume, or set "
                    "dataset.source to another address or to a folder that holds the file."
                ) from None
        if not record.exists():
            write_text(record, _sum(target).decode())
    return target


def checksums(*files: Path) -> list[str]:
    """For the record of a run, so that another can tell whether it has the same data."""
    return [f"{file.name} has the SHA-256 {file_digest(file)}." for file in files]


def _sum(file: Path) -> bytes:
    return file_digest(file).encode()


def _resume(client: httpx.Client, url: str, target: Path, options: DownloadOptions) -> None:
    partial = target.with_name("partial")
    version = target.with_name("version")
    headers = {}
    if partial.exists() and version.exists():
        headers["Range"] = f"bytes={partial.stat().st_size}-"
        if known := version.read_text():
            headers["If-Range"] = known  # The server starts afresh if the file has changed.
    with client.stream("GET", url, headers=headers) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE and headers:
            partial.unlink()
            return _resume(client, url, target, options)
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
    partial.replace(target)


def _limit_size(size: int, url: str, options: DownloadOptions) -> None:
    if size > options.max_file_gigabytes * 1e9:
        raise UserError(
            f"{url} is larger than the limit of {options.max_file_gigabytes:g} GB. If that is "
            "right, raise download.max_file_gigabytes."
        )


def _with_retries(attempt: Callable[[], T], options: DownloadOptions) -> T:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=_pause,
        stop=tenacity.stop_after_attempt(options.retries + 1),
        reraise=True,
    )(attempt)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in _TRANSIENT_STATUSES
    return isinstance(error, httpx.TimeoutException | httpx.NetworkError | httpx.ProtocolError)


def _pause(state: tenacity.RetryCallState) -> float:
    back_off = tenacity.wait_random_exponential(multiplier=0.5, min=0.1, max=30)(state)
    error = state.outcome.exception() if state.outcome else None
    if not isinstance(error, httpx.HTTPStatusError):
        return back_off
    header = error.response.headers.get("Retry-After", "")
    asked: float = 0
    if header.isdecimal():
        asked = int(header)
    elif date := parsedate_tz(header):
        asked = mktime_tz(date) - time.time()
    return max(back_off, min(asked, MAX_RETRY_AFTER_SECONDS))


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    return str(error) or type(error).__name__
