"""What a request must pass before it reaches a route."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BODY_BYTES = 1_000_000


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@dataclass
class Guard:
    app: ASGIApp
    token: str | None
    any_host: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MOST_BODY_BYTES:
                raise HTTPException(413, f"The body has more than {MOST_BODY_BYTES:,} bytes.")
            return message

        refusal = None
        # A load balancer's probe has no token, and asks for the machine's address.
        if scope["type"] == "http" and scope["path"].removeprefix(scope["root_path"]) != "/ready":
            refusal = self._refusal(Headers(scope=scope))
        await (refusal or self.app)(scope, limited, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        if self.token and not secrets.compare_digest(_token(headers), self.token.encode()):
            said = "Send the token as `Authorization: Bearer TOKEN`, or as a browser's password."
            return JSONResponse(
                {"detail": said}, 401, {"WWW-Authenticate": 'Basic realm="receval"'}
            )
        # A web page could otherwise point its own name at loopback, and read the answers.
        if not self.token and not self.any_host and not is_loopback(_host(headers)):
            said = "Ask for localhost. Behind a proxy, start the server with a token or --no-token."
            return JSONResponse({"detail": said}, 400)
        return None


def _token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    with suppress(ValueError):
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else value
    return b""


def _host(headers: Headers) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{headers.get('host', 'localhost')}").hostname or ""
    return ""
