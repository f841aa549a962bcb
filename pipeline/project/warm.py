"""Import the large libraries once in a DVC run, rather than once in each of its stages.

The first stage leaves a helper process. Each stage hands it its folder, environment and streams,
and runs in a fork of it. When DVC ends, so do the helper and its forks. The helper holds no code of
ours but this file, so every stage still reads the code that DVC has seen.
"""

import atexit
import gc
import hashlib
import importlib
import json
import os
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import psutil

OWNER = "RECEVAL_RUN"
SWITCH = "RECEVAL_FRESH_STAGES"
_TABLES = ["pandas", "pyarrow.parquet", "scipy.sparse", "scipy.special", "PIL.Image"]
_COMMANDS = ["pydantic", "typer", "tabulate", "tqdm", "ruamel.yaml"]
_MODELS = ["torch", "numba", "numba.cpython.unsafe.numbers", "scipy.linalg", "httpx"]
_STAGES_WITH_MODELS = ("content", "probe", "train")
# They differ between the stages of one run, and no library reads them on import.
_PASSING = ("DVC_", "PWD", "OLDPWD", "SHLVL", "_")
_IDLE_SECONDS = 300
_KILLED = 128 + 9


def hand_over(arguments: Sequence[str]) -> None:
    """If this is a stage under DVC, and on Linux, where a fork is safe, run it warm and exit."""
    is_stage = len(arguments) > 1 and arguments[0] == "stage" and "DVC_STAGE" in os.environ
    if not is_stage or sys.platform != "linux" or os.environ.get(SWITCH):
        return
    try:
        connection = _connection(may_start=arguments[1] != "check")
    except (OSError, psutil.Error, StopIteration):
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The stage gets it too, and answers.
    request = {
        "arguments": arguments,
        "folder": os.getcwd(),  # noqa: PTH109
        "path": sys.path,
        "environment": dict(os.environ) | {SWITCH: "1"},
    }
    status = b""
    with suppress(OSError):
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps(request).encode() + b"\n")
        status = connection.recv(1)
    if not status:
        print("Error: The stage was killed, perhaps for lack of memory.", file=sys.stderr)
    sys.exit(status[0] if status else _KILLED)


def _connection(may_start: bool) -> socket.socket:
    """`check` starts no helper, because often no other stage follows."""
    callers = (x.pid for x in psutil.Process().parents() if "DVC_STAGE" not in x.environ())
    owner = int(os.environ.get(OWNER) or next(callers))
    lasting = sorted(x for x in os.environ.items() if not x[0].startswith(_PASSING))
    identity = owner, psutil.Process(owner).create_time(), sys.executable, lasting
    address = f"\0receval-{hashlib.sha256(ascii(identity).encode()).hexdigest()}"
    if may_start:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)  # It fails if there is a helper.
            listener.listen()
            command = [sys.executable, "-P", __file__, str(listener.fileno()), str(owner)]
            quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.Popen(command, pass_fds=[listener.fileno()], cwd="/", **quiet)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    _require_same_user(connection)
    return connection


def _require_same_user(connection: socket.socket) -> None:
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    if struct.unpack("iII", peer)[1] != os.geteuid():
        raise PermissionError


def _serve(listener: socket.socket, owner: psutil.Process) -> None:
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    used = time.monotonic()
    while _is_alive(owner):
        if time.monotonic() > used + _IDLE_SECONDS:
            if not psutil.Process().children():
                return
            used = time.monotonic()
        if not select.select([listener], [], [], 0.1)[0]:
            continue
        with suppress(OSError, ValueError), listener.accept()[0] as connection:
            _require_same_user(connection)
            streams = socket.recv_fds(connection, 1, 3)[1]
            with connection.makefile() as lines:
                request = json.loads(lines.readline())
            _import([*_TABLES, *_COMMANDS])
            if request["arguments"][1] in _STAGES_WITH_MODELS:
                _import(_MODELS)
            if not os.fork():
                listener.close()
                _become_stage(connection, streams, request)
            for stream in streams:
                os.close(stream)
        used = time.monotonic()
    # Or a stage of a killed run would go on writing beside the next run.
    for stage in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            stage.kill()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _import(libraries: list[str]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # A library may wait for a child of its own.
    for name in libraries:
        with suppress(Exception):  # The stage's own import reports it.
            importlib.import_module(name)
    if numba := sys.modules.get("numba"):  # Its first call would otherwise fill these tables.
        with suppress(Exception):
            numba.core.registry.cpu_target.target_context.refresh()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()


def _become_stage(connection: socket.socket, streams: list[int], request: Any) -> NoReturn:
    import fcntl

    status = 1
    try:
        # When the process that DVC started is killed, the closed socket's signal ends this one.
        fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
        if not select.select([connection], [], [], 0)[0]:
            _adopt(streams, request)
            runpy.run_module("pipeline", run_name="__main__")
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        with suppress(OSError):
            connection.send(bytes([status % 256]))
        os._exit(status)


def _adopt(streams: list[int], request: Any) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdout, sys.stderr = (
        open(x, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        for x in (1, 2)
    )
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv[1:] = request["arguments"]
    sys.path[:] = request["path"]
    importlib.invalidate_caches()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.enable()


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        _serve(socket.socket(fileno=int(sys.argv[1])), psutil.Process(int(sys.argv[2])))
    os._exit(0)  # Unloading PyTorch would take a second.
