"""A saved model's time for one list, and the server's rate beside that of /health."""

import argparse
import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote, urlsplit

from pipeline import api

CONNECTIONS, SECONDS = 4, 4


async def load(port: int, path: Callable[[int], str]) -> str:
    """Over bare sockets, so that the client takes little of the machine."""
    waits, failures, end = [], [], time.perf_counter() + SECONDS

    async def ask_until_the_end() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            writer.write(f"GET {path(len(waits))} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            waits.append(time.perf_counter() - start)
            failures.append(head.split()[1] != b"200")
        writer.close()

    await asyncio.gather(*(ask_until_the_end() for _ in range(CONNECTIONS)))
    slow = 1000 * statistics.quantiles(waits, n=100)[-1]
    return f"{len(waits) / SECONDS:,.0f} a second, 99% in {slow:.1f} ms, {sum(failures)} failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="It is saved again, to measure a reload.")
    file = parser.parse_args().file
    model, times = api.load(file), []
    users = model.ids["user"]
    for user in users[:500]:
        start = time.perf_counter()
        model.recommend(user)
        times.append(time.perf_counter() - start)
    print(f"{model}: {1000 * statistics.median(times):.2f} ms in process")
    command = [sys.executable, "-m", "pipeline", "serve", str(file), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ExitStack() as end:
        end.callback(server.kill)
        port = urlsplit(server.stdout.readline().split()[-1]).port

        def a_user(number: int) -> str:
            return f"/recommend?user={quote(users[number % len(users)])}"

        print("/health:", asyncio.run(load(port, lambda _: "/health")))
        print("/recommend:", asyncio.run(load(port, a_user)))
        model.save(file)
        print("during a reload:", asyncio.run(load(port, a_user)), server.stdout.readline())


if __name__ == "__main__":
    main()
