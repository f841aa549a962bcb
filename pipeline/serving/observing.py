"""What can be watched: counts, latencies, and the lists that were served."""

import json
import logging
import os
import time
from datetime import UTC, datetime
from io import TextIOWrapper
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class _PrivateLog(WatchedFileHandler):
    """It names customers, so only its owner may read a new file, after a rotation too."""

    def _open(self) -> TextIOWrapper:
        os.close(os.open(self.baseFilename, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600))
        return super()._open()


class Observer:
    def __init__(self, lists_file: Path | None = None) -> None:
        self._registry = CollectorRegistry()
        self.requests = Counter(
            "receval_requests", "Requests.", ["route", "status"], registry=self._registry
        )
        self.seconds = Histogram(
            "receval_request_seconds",
            "Latency.",
            ["route"],
            registry=self._registry,
            buckets=_SECONDS,
        )
        self._lists = Counter("receval_lists", "Served lists.", ["source"], registry=self._registry)
        self._file = _PrivateLog(lists_file, encoding="utf-8") if lists_file else None

    def served(self, asked: dict[str, Any], answer: dict[str, Any]) -> None:
        self._lists.labels(answer["source"]).inc()
        if self._file:
            items = [item["item_id"] for item in answer["items"]]
            line = {"time": datetime.now(UTC).isoformat(), **asked, **answer, "items": items}
            self._file.handle(logging.makeLogRecord({"msg": json.dumps(line)}))

    def metrics(self) -> bytes:
        return generate_latest(self._registry)


class Timed:
    def __init__(self, app: ASGIApp, observer: Observer) -> None:
        self._app = app
        self._observer = observer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        status = 500
        start = time.perf_counter()

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        # Every route answers HEAD as it answers GET. The server leaves the body out.
        inner = {**scope, "method": "GET" if scope["method"] == "HEAD" else scope["method"]}
        try:
            await self._app(inner, receive, noting)
        finally:
            # Only our own routes are labels, or callers could make any number of them.
            route = getattr(inner.get("route"), "path", "other")
            self._observer.requests.labels(route, status).inc()
            self._observer.seconds.labels(route).observe(time.perf_counter() - start)
