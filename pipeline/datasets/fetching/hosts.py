"""Reach servers through the user's proxy, at a pace that each can bear, and try again."""

import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Self, TypeVar
from urllib.request import getproxies, proxy_bypass

import httpx
import tenacity

from pipeline.datasets.options import DownloadOptions
from pipeline.messages.errors import UserError

# A host that limits its rate is given up after so long without any success.
PATIENCE_SECONDS = 300
FAILURES = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)
_LIMITING = (429, 503)
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30
_SHORTEST_GAP = 0.01
_LONGEST_GAP = 1
# Of the gap between requests, after each success.
_EASING = 0.95

T = TypeVar("T")


class Host:
    """What all workers know of one server."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_turn = 0.0
        self._gap = 0.0
        self._pause = 0.0
        self._paused_at = 0.0
        self.advanced_at = 0.0
        """When it last gave anything."""

    def advance(self) -> None:
        with self._lock:
            self.advanced_at = time.monotonic()
            self._gap *= _EASING
            self._pause = 0

    def wait_for_turn(self) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                if (wait := self._next_turn - now) <= 0:
                    self._next_turn = now + self._gap
                    return
            time.sleep(wait)

    def slow_down(self, asked_at: float, asked_pause: float) -> None:
        """The requests that were under way together count as one."""
        with self._lock:
            now = time.monotonic()
            if asked_at >= self._paused_at:
                self._paused_at = now
                self._gap = min(_LONGEST_GAP, max(_SHORTEST_GAP, 2 * self._gap))
                self._pause = min(_LONGEST_PAUSE, max(_FIRST_PAUSE, 2 * self._pause))
            pause = min(PATIENCE_SECONDS, max(asked_pause, self._pause))
            self._next_turn = max(self._next_turn, now + pause)


class Session:
    def __init__(self, options: DownloadOptions) -> None:
        self.options = options
        self._hosts: dict[str, Host] = defaultdict(Host)
        self._lock = threading.Lock()
        self.client = httpx.Client(
            timeout=options.timeout_seconds,
            follow_redirects=True,
            transport=_Routes(options.workers),
            headers={"User-Agent": "multimodal-rec-eval", "Accept-Encoding": "identity"},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def host(self, url: str) -> Host:
        with self._lock:
            return self._hosts[httpx.URL(url).netloc.decode()]

    def patiently(self, url: str, attempt: Callable[[], T]) -> T:
        """The count of retries starts anew whenever the host has given anything."""
        host = self.host(url)
        start = time.monotonic()
        failed_at: list[float] = []

        def paced() -> T:
            host.wait_for_turn()
            asked_at = time.monotonic()
            try:
                result = attempt()
            except httpx.HTTPError as error:
                if isinstance(error, httpx.HTTPStatusError) and _is_limit(error):
                    host.slow_down(asked_at, _asked_pause(error.response))
                else:
                    failed_at.append(time.monotonic())
                raise
            host.advance()
            return result

        def futile() -> int:
            return sum(moment > host.advanced_at for moment in failed_at)

        def gives_up(_: tenacity.RetryCallState) -> bool:
            silence = time.monotonic() - max(start, host.advanced_at)
            retries = self.options.retries
            return not retries or futile() > retries or silence > PATIENCE_SECONDS

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_passing),
            wait=lambda _: min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** (futile() - 1)),
            stop=gives_up,
            reraise=True,
        )(paced)


class _Routes(httpx.BaseTransport):
    """The standard library reads the proxy's variables, because httpx fails on [::1] in them."""

    def __init__(self, connections: int) -> None:
        self._limits = httpx.Limits(max_connections=connections)
        self._by_proxy: dict[str | None, httpx.HTTPTransport] = {}
        self._lock = threading.Lock()

    @cached_property
    def _proxies(self) -> dict[str, str]:
        return {key: x if "://" in x else f"http://{x}" for key, x in getproxies().items()}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = self._proxies.get(request.url.scheme) or self._proxies.get("all")
        if proxy and any(map(proxy_bypass, (request.url.netloc.decode(), request.url.host))):
            proxy = None
        with self._lock:
            if proxy not in self._by_proxy:
                try:
                    self._by_proxy[proxy] = httpx.HTTPTransport(proxy=proxy, limits=self._limits)
                except (ValueError, httpx.InvalidURL):
                    raise UserError(
                        "The proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used. Give "
                        "its address with http://, https:// or socks5://."
                    ) from None
        return self._by_proxy[proxy].handle_request(request)

    def close(self) -> None:
        for transport in self._by_proxy.values():
            transport.close()


def is_passing(error: BaseException) -> bool:
    """Whether another attempt might succeed."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (407, 408, 425, 429) or error.response.is_server_error
    is_ours = isinstance(error, httpx.UnsupportedProtocol | httpx.LocalProtocolError)
    return isinstance(error, httpx.TransportError) and not is_ours


def has_bad_certificate(error: BaseException | None) -> bool:
    if error is None:
        return False
    behind = error.__cause__ or error.__context__
    return isinstance(error, ssl.SSLCertVerificationError) or has_bad_certificate(behind)


def cause_of(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    if has_bad_certificate(error):
        return "its certificate is not valid"
    return str(error) or type(error).__name__


def _is_limit(error: httpx.HTTPStatusError) -> bool:
    return error.response.status_code in _LIMITING


def _asked_pause(response: httpx.Response) -> float:
    header = response.headers.get("Retry-After", "")
    if header.isdecimal():
        return int(header)
    return mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else 0
