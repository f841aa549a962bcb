"""A network's faults change no result."""

import gzip
import json
import os
import socket
import ssl
import time
from itertools import count

import httpx
import pytest

from pipeline.datasets.fetching import hosts, http
from pipeline.datasets.options import DownloadOptions
from pipeline.messages.errors import UserError
from tests.checkpoints import picture
from tests.projects import Project
from tests.server import Server
from tests.test_downloads import collect, download


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(hosts, "_FIRST_PAUSE", 0.01)


@pytest.fixture
def dead():
    """The address of a port on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def test_all_workers_wait_out_a_rate_limit(server):
    server.files = {f"/{n}": picture(n) for n in range(60)}
    end = time.monotonic() + 1.5
    server.mood = lambda: 429 if time.monotonic() < end else None
    pictures, causes = collect([server.url + path for path in server.files], workers=4)
    assert (len(pictures), causes) == (60, [])
    assert sum(map(len, server.requests.values())) <= 60 + 3 * 4


@pytest.mark.parametrize("fault", [500, 503, "cut"])
def test_a_fault_that_outlasts_the_retries_stops_and_the_next_run_goes_on(
    server, fault, monkeypatch
):
    monkeypatch.setattr(hosts, "PATIENCE_SECONDS", 0.1)
    server.files = {"/a": picture(0), "/b": picture(1)}
    server.faults["/b"] = [fault] * 99
    urls = [server.url + path for path in server.files]
    with pytest.raises(UserError, match="/b could not be fetched.*run again"):
        collect(urls)
    server.faults.clear()
    assert len(collect(urls)[0]) == 2 and len(server.requests["/a"]) == 1


def test_a_picture_may_come_compressed(server):
    server.files["/a"], server.faults["/a"] = picture(0), ["gzip"]
    assert collect([f"{server.url}/a"]) == ({"0": picture(0)}, [])


def test_retries_start_anew_after_progress(server):
    server.files["/f"], server.faults["/f"] = os.urandom(10_000), ["cut"] * 6
    assert (
        download(f"{server.url}/f", DownloadOptions(retries=1)).read_bytes() == server.files["/f"]
    )


def test_a_picture_that_has_moved(server, dead, monkeypatch):
    monkeypatch.setattr(http, "MOVED", {f"{dead}/": f"{server.url}/"})
    server.files["/a"] = picture(0)
    assert collect([f"{dead}/a", f"{dead}/b"]) == ({"0": picture(0)}, ["HTTP 404"])


def test_a_lapsed_certificate_is_not_met_with_run_again(dead, monkeypatch):
    def refuse(*_):
        raise httpx.ConnectError("expired") from ssl.SSLCertVerificationError()

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", refuse)
    with pytest.raises(UserError, match="certificate is not valid.\nSet dataset.source"):
        download(f"{dead}/f", DownloadOptions(retries=0))


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4"])
def test_no_proxy_is_asked_for_local_files_or_for_exempt_hosts(
    server, dead, tmp_path, monkeypatch, scheme
):
    for name in [x for x in os.environ if x.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("all_proxy", dead.replace("http", scheme))
    monkeypatch.setenv("no_proxy", "[::1],127.0.0.1")
    (tmp_path / "a.png").write_bytes(picture(0))
    server.files["/b"] = picture(1)
    assert len(collect([str(tmp_path / "a.png"), f"{server.url}/b"])[0]) == 2
    monkeypatch.setenv("no_proxy", "[::1]")
    with pytest.raises(UserError, match="could not be fetched|proxy .* cannot be used"):
        collect([f"{server.url}/c"])


@pytest.mark.slow
def test_a_poor_host_and_a_dead_mirror_give_the_same_split_and_features(
    tmp_path, dead, checkpoints, monkeypatch
):
    rows = [(f"u{user}", f"i{(user + n) % 30}") for user in range(40) for n in range(8)]

    def run(name, mood, mirrors):
        monkeypatch.setenv("RECEVAL_CACHE", str(tmp_path / f"{name}-cache"))
        with Server() as host:
            reviews = [{"reviewerID": u, "asin": i, "overall": 5} for u, i in rows]
            items = [
                {"asin": f"i{n}", "description": "A pen", "imUrl": f"{host.url}/{n}"}
                for n in range(30)
            ]
            host.files = {f"/{n}": picture(n) for n in range(1, 30)}
            for file, records in {"reviews_Baby_5": reviews, "meta_Baby": items}.items():
                lines = "\n".join(map(json.dumps, records))
                host.files[f"/{file}.json.gz"] = gzip.compress(lines.encode())
            host.mood = mood
            project = Project(
                tmp_path / name,
                dataset={"name": "baby", "source": [*mirrors, host.url]},
                download={"allow_private_addresses": True},
                extractor={"textual": "none"},
                extractors={"resnet50": {"checkpoint": checkpoints["resnet50"]}},
            )
            project.run_stages(monkeypatch, until="extract_visual")
        files = ("split/train", "split/test", "features/visual")
        return [project.table(f"data/{x}.parquet").to_json() for x in files]

    turns = count()
    poor = run("poor", lambda: [503, "cut", None, None, None][next(turns) % 5], [dead])
    assert poor == run("sound", lambda: None, [])
    assert '"i0"' not in poor[2] and '"i1"' in poor[2]
