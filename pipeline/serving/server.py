"""A read-only server over saved models."""

import logging
import threading
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from pipeline.datasets.reading.nesting import as_text
from pipeline.messages.errors import UnknownIdError, UserError
from pipeline.serving.explorer import explorer
from pipeline.serving.guards import Guard, is_loopback
from pipeline.serving.observing import Observer, Timed
from pipeline.serving.routes import Models, pick, routes
from pipeline.serving.watching import load_encoder

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.5
# After SIGTERM, for the requests that are under way.
SECONDS_TO_FINISH = 4
# A load balancer must be the one that closes an idle connection. Google's waits 600 seconds.
SECONDS_IDLE = 620


def require_guard(host: str, token: str | None, no_token: bool) -> None:
    if not is_loopback(host) and not token and not no_token:
        raise UserError(
            f"On {host}, other machines could read your customers' histories. Set RECEVAL_TOKEN or "
            "--token to a secret, or pass --no-token to go without."
        )


@dataclass
class _Under:
    """Routes leave out the root path where a request starts with it."""

    app: ASGIApp
    prefix: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app({**scope, "root_path": self.prefix}, receive, send)


def application(
    models: Models,
    token: str | None = None,
    any_host: bool = False,
    prefix: str = "",
    origins: Sequence[str] = (),
    lists_file: Path | None = None,
) -> FastAPI:
    """It answers with the `prefix` and without, so a proxy may strip it or not."""
    # FastAPI hides this warning of its own making, in a way that fails beside other threads.
    warnings.filterwarnings("ignore", message="The 'alias' attribute")
    prefix = f"/{prefix.strip('/')}".rstrip("/")
    app = FastAPI(title="receval", redoc_url=None)
    app.state.prefix = prefix
    observer = Observer(lists_file)
    app.include_router(routes(models, observer))
    app.include_router(explorer(models))
    app.add_middleware(Guard, token=token, any_host=any_host)
    app.add_middleware(Timed, observer=observer)
    app.add_middleware(_Under, prefix=prefix)
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=list(origins),
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type"],
        )

    @app.exception_handler(UserError)
    def refuse(_: Request, error: UserError) -> JSONResponse:
        status = 404 if isinstance(error, UnknownIdError) else 400
        return JSONResponse({"detail": as_text(str(error))}, status)

    @app.exception_handler(RequestValidationError)
    def refuse_input(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{'.'.join(map(str, x['loc']))}: {x['msg']}" for x in error.errors()[:5])
        return JSONResponse({"detail": as_text("; ".join(causes))}, 422)

    @app.exception_handler(ClientDisconnect)
    def let_go(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=499)  # Nobody is left to read it, but /metrics counts it.

    return app


def serve(app: FastAPI, models: Models, host: str, port: int) -> None:
    def watch() -> None:
        load_encoder(pick(models, None).model)
        while True:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            for watched in models.values():
                watched.refresh()

    model = pick(models, None).model
    config = uvicorn.Config(
        app,
        host,
        port,
        log_level="warning",
        timeout_keep_alive=SECONDS_IDLE,
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    listening = config.bind_socket()
    listening.listen()  # Before the address is told, so that the first caller is not refused.
    address = f"[{host}]" if ":" in host else host
    log.info(f"{model} answers at http://{address}:{listening.getsockname()[1]}{app.state.prefix}")
    threading.Thread(target=watch, daemon=True).start()
    uvicorn.Server(config).run([listening])
