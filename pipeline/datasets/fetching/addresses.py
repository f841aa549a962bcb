"""Requests for addresses that came with the data, and that must not reach the user's network."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from pipeline.messages.errors import BadFileError

MAX_REDIRECTS = 10
_PRIVATE = "a private or loopback address; download.allow_private_addresses allows those"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # It may only wrap an IPv4 address.
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not ip.is_multicast


@contextmanager
def stream_untrusted(
    client: httpx.Client, url: str, allow_private: bool
) -> Iterator[httpx.Response]:
    """Follows redirects itself: httpx would not check them, and would read their bodies whole."""
    request = client.build_request("GET", url)
    for _ in range(MAX_REDIRECTS + 1):
        if request.url.scheme not in ("http", "https"):
            raise BadFileError("not an http or https address")
        if not allow_private:
            host = request.url.raw_host.decode()
            _require_public_name(host)
            request.extensions["trace"] = _require_public_peer(host)
        with closing(client.send(request, stream=True, follow_redirects=False)) as response:
            if response.next_request is None:
                yield response
                return
            request = response.next_request
    raise BadFileError(f"more than {MAX_REDIRECTS} redirects")


def _require_public_name(host: str) -> None:
    with suppress(socket.gaierror):  # Connecting reports it, unless a proxy knows the name.
        if not all(is_public(str(found[4][0])) for found in socket.getaddrinfo(host, None)):
            raise BadFileError(_PRIVATE)


def _require_public_peer(host: str) -> Callable[[str, dict[str, Any]], None]:
    """The name may resolve otherwise the second time, so the open socket is checked too."""
    is_direct = False

    def trace(event: str, details: dict[str, Any]) -> None:
        nonlocal is_direct
        if event == "connection.connect_tcp.started":
            is_direct = details["host"] == host  # The user's own proxy may well be private.
        elif event == "connection.connect_tcp.complete" and is_direct:
            stream = details["return_value"]
            if not is_public(stream.get_extra_info("server_addr")[0]):
                stream.close()
                raise BadFileError(_PRIVATE)

    return trace
