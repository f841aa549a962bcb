"""A loopback HTTP server that misbehaves on request."""

import contextlib
import gzip
import json
import threading
import time
import zlib
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server:
    """Serves `files`. `faults[path]` lists what the next requests for that path get instead."""

    def __init__(self):
        self.files, self.faults, self.requests = {}, defaultdict(list), defaultdict(list)
        self.mood = lambda: None
        """It may give a fault for any path."""
        self.closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self._http.socket.listen(128)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        owner = self.server.owner
        owner.requests[self.path].append({"time": time.monotonic(), **self.headers})
        fault = owner.faults[self.path].pop(0) if owner.faults[self.path] else None
        fault = fault or owner.mood()
        with contextlib.suppress(ConnectionError):
            self._answer(owner, owner.files.get(self.path), fault)

    do_HEAD = do_GET

    def do_POST(self):
        """`files[path]` is a function from the request's JSON to a status and a reply."""
        owner = self.server.owner
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        owner.requests[self.path].append({"json": asked, **self.headers})
        if owner.faults[self.path]:
            return self._answer(owner, b"{}", owner.faults[self.path].pop(0))
        status, reply = owner.files[self.path](asked)
        self._send(status, json.dumps(reply).encode())

    def _answer(self, owner, body, fault):
        if fault == "stall":
            owner.closing.wait(60)
        elif fault == "html":
            self._send(200, b"<html>Sorry</html>", {"Content-Type": "text/html"})
        elif fault == "gzip":
            self._send(200, gzip.compress(body), {"Content-Encoding": "gzip"})
        elif fault == 429:
            self._send(429, b"", {"Retry-After": "1"})
        elif isinstance(fault, tuple):
            self._send(302, b"", {"Location": fault[1]})
        elif isinstance(fault, int) or body is None:
            self._send(fault or 404, b"")
        elif fault in ("drip", "endless"):
            self.send_response(200)
            self.end_headers()
            for _ in range(400):
                self.wfile.write(b"x" if fault == "drip" else bytes(100_000))
                if fault == "drip" and owner.closing.wait(0.05):
                    break
        else:
            tag = f'"{zlib.crc32(body)}"'
            resumed = "Range" in self.headers and self.headers.get("If-Range", tag) == tag
            start = int(self.headers["Range"][6:-1]) if resumed else 0
            status = 416 if start >= len(body) else 206 if resumed else 200
            self._send(status, body[start:], {"ETag": tag}, cut=fault == "cut")

    def _send(self, status, body, headers=None, cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
