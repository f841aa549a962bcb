"""A read-only server over saved models."""

import logging
import threading
import time

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from pipeline.datasets.reading.records import as_text
from pipeline.errors import UnknownIdError, UserError
from pipeline.serving.explorer import explorer
from pipeline.serving.guards import Guard, is_loopback
from pipeline.serving.routes import Models, pick, routes

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.5


def require_guard(host: str, token: str | None, no_token: bool) -> None:
    if not is_loopback(host) and not token and not no_token:
        raise UserError(
            f"On {host}, other machines could read your customers' histories. Set RECEVAL_TOKEN or "
            "--token to a secret, or pass --no-token to go without."
        )


def application(models: Models, token: str | None = None, any_host: bool = False) -> FastAPI:
    app = FastAPI(title="receval", redoc_url=None)
    app.include_router(routes(models))
    app.include_router(explorer(models))
    app.add_middleware(Guard, token=token, any_host=any_host)

    @app.exception_handler(UserError)
    def refuse(_: Request, error: UserError) -> JSONResponse:
        status = 404 if isinstance(error, UnknownIdError) else 400
        return JSONResponse({"detail": as_text(str(error))}, status)

    @app.exception_handler(RequestValidationError)
    def refuse_input(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{'.'.join(map(str, x['loc']))}: {x['msg']}" for x in error.errors()[:5])
        return JSONResponse({"detail": as_text("; ".join(causes))}, 422)

    return app


def serve(models: Models, host: str, port: int, token: str | None, any_host: bool) -> None:
    def watch() -> None:
        while True:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            for watched in models.values():
                watched.refresh()

    model = pick(models, None)
    config = uvicorn.Config(application(models, token, any_host), host, port, log_level="warning")
    listening = config.bind_socket()
    listening.listen()  # Before the address is told, so that the first caller is not refused.
    address = f"[{host}]" if ":" in host else host
    log.info(f"{model} answers at http://{address}:{listening.getsockname()[1]}")
    threading.Thread(target=watch, daemon=True).start()
    uvicorn.Server(config).run([listening])
