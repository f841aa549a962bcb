import gzip
import hashlib
import os

import pandas as pd
import pytest

from pipeline.datasets.fetching import addresses
from pipeline.datasets.fetching.collector import Collector
from pipeline.datasets.fetching.http import obtain
from pipeline.datasets.options import DownloadOptions, SourceOptions
from pipeline.datasets.sources.amazon import Amazon
from pipeline.messages.errors import UserError
from tests.checkpoints import picture
from tests.server import Server

QUICK = {"timeout_seconds": 0.5, "retries": 1, "max_image_megabytes": 1, "max_failure_share": 1}


def download(url, options):
    base, _, name = url.rpartition("/")
    return obtain([base], name, options)


def collect(locations, **options):
    items = pd.DataFrame({"item_id": map(str, range(len(locations))), "image": locations})
    collector = Collector(
        items, DownloadOptions(**QUICK | {"allow_private_addresses": True} | options)
    )
    return dict(collector), [failure.cause for failure in collector.failures]


@pytest.mark.parametrize("fault", [429, 503, "stall", "cut"])
def test_a_passing_fault_is_retried(server, fault):
    server.files["/a"], server.faults["/a"] = picture(0), [fault]
    assert collect([f"{server.url}/a"]) == ({"0": picture(0)}, [])
    first, second = server.requests["/a"]
    assert fault != 429 or second["time"] - first["time"] >= 1


@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [
        (404, "HTTP 404", 1),
        (500, "HTTP 500", 2),
        ("html", "not a picture", 1),
        ("stall", "timed out", 2),
        ("drip", "timed out", 2),
        ("cut", "complete message body", 2),
        ("endless", "larger than 1 MB", 1),
    ],
)
def test_a_lasting_fault_is_listed_with_its_cause(server, fault, cause, requests):
    server.files["/a"], server.faults["/a"] = picture(0), [fault] * 9
    pictures, causes = collect([f"{server.url}/a"], skip_unreachable=True)
    assert (pictures, len(server.requests["/a"])) == ({}, requests)
    assert cause in causes[0]


def test_too_many_failures_stop_with_advice_and_keep_what_came(server):
    server.files = {f"/{number}": picture(number) for number in range(4)}
    urls = [f"{server.url}/{number}" for number in [0, 0, *range(1, 10)]]
    with pytest.raises(UserError, match=r"(?s)HTTP 404.*max_failure_share"):
        collect(urls, max_failure_share=0.2)
    assert list(collect(urls)[0]) == list("01234")
    assert [len(server.requests[path]) for path in server.files] == [1] * 4


def test_local_pictures(tmp_path):
    (tmp_path / "good.png").write_bytes(picture(0))
    (tmp_path / "cut.jpg").write_bytes(picture(0, format="JPEG")[:-200])
    pictures, causes = collect([str(tmp_path / name) for name in ("good.png", "cut.jpg", "none")])
    assert list(pictures) == ["0"]
    assert [cause.split(":")[0] for cause in causes] == ["damaged picture", "no such file"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_a_loopback_picture_is_refused_unless_allowed(server, host):
    server.files["/a"] = picture(0)
    url = f"{server.url}/a".replace("127.0.0.1", host)
    pictures, (cause,) = collect([url], allow_private_addresses=False)
    assert not pictures and not server.requests and "allow_private_addresses" in cause
    assert collect([url])[0] == {"0": picture(0)}


def test_a_redirect_is_checked_too(server, monkeypatch):
    """The first server passes for public, until it has redirected."""
    monkeypatch.setattr(addresses, "is_public", lambda address: not server.requests)
    with Server() as inner:
        inner.files["/b"], server.faults["/a"] = picture(0), [("redirect", f"{inner.url}/b")] * 2
        _, (cause,) = collect([f"{server.url}/a"], allow_private_addresses=False)
        assert "private" in cause and server.requests and not inner.requests
        assert collect([f"{server.url}/a"])[0] == {"0": picture(0)}


def test_a_name_that_turns_private_after_its_check_gets_no_request(server, monkeypatch):
    monkeypatch.setattr(addresses, "_require_public_name", lambda host: None)
    _, (cause,) = collect([f"{server.url}/a"], allow_private_addresses=False)
    assert "private" in cause and not server.requests


def test_only_http_and_few_redirects(server, tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0))
    file = f"file://localhost{tmp_path}/a.png"
    server.faults |= {"/a": [("redirect", file)], "/b": [("redirect", "/b")] * 99}
    _, causes = collect([file, f"{server.url}/a", f"{server.url}/b"])
    assert causes == ["not an http or https address"] * 2 + ["more than 10 redirects"]


def test_which_addresses_are_public():
    """Only classifies text; nothing is contacted."""
    private = "10.0.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1 fc00::1"
    wrapped = "::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert not any(map(addresses.is_public, f"{private} {wrapped}".split()))
    assert all(map(addresses.is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1"]))


@pytest.mark.parametrize("faults", [[], ["endless"]])
def test_a_download_past_the_limit_is_refused(server, own_cache, faults):
    server.files["/f.gz"], server.faults["/f.gz"] = bytes(2_000_000), faults
    with pytest.raises(UserError, match="max_file_gigabytes"):
        download(f"{server.url}/f.gz", DownloadOptions(max_file_gigabytes=0.001))
    assert sum(file.stat().st_size for file in own_cache.rglob("partial")) <= 1_000_000


def test_a_cut_download_resumes_in_a_later_run(server):
    server.files["/f.gz"], server.faults["/f.gz"] = os.urandom(10_000), ["cut"]
    with pytest.raises(UserError, match="Run again to resume"):
        download(f"{server.url}/f.gz", DownloadOptions(retries=0))
    for _ in range(2):
        assert (
            download(f"{server.url}/f.gz", DownloadOptions()).read_bytes() == server.files["/f.gz"]
        )
    assert [request.get("Range") for request in server.requests["/f.gz"]] == [None, "bytes=5000-"]


def test_a_download_that_no_longer_has_its_checksum_is_fetched_again(server):
    server.files["/f.gz"] = b"whole"
    download(f"{server.url}/f.gz", DownloadOptions()).write_bytes(b"wholf")
    assert download(f"{server.url}/f.gz", DownloadOptions()).read_bytes() == b"whole"


def test_a_name_in_another_letter_case_is_named(tmp_path):
    (tmp_path / "mug.jpg").write_bytes(picture(0))
    if (tmp_path / "MUG.JPG").exists():
        pytest.skip("needs a file system that tells letter cases apart")
    assert "mug.jpg differs only in letter case" in collect([str(tmp_path / "MUG.JPG")])[1][0]


def test_a_file_that_changed_upstream_is_not_spliced(server):
    server.files["/f.gz"], server.faults["/f.gz"] = os.urandom(10_000), ["cut"]
    with pytest.raises(UserError):
        download(f"{server.url}/f.gz", DownloadOptions(retries=0))
    server.files["/f.gz"] = os.urandom(9_000)
    assert download(f"{server.url}/f.gz", DownloadOptions()).read_bytes() == server.files["/f.gz"]


def load_folder(folder, reviews, metadata):
    (folder / "reviews_Digital_Music_5.json.gz").write_bytes(reviews)
    (folder / "meta_Digital_Music.json.gz").write_bytes(metadata)
    return Amazon(SourceOptions(name="music", source=str(folder)), DownloadOptions(), None).load()


def test_reads_the_real_files(shared, tmp_path):
    metadata, reviews = sorted((shared / "amazon/digital_music/raw").glob("*.gz"))
    shop = load_folder(tmp_path, reviews.read_bytes(), metadata.read_bytes())
    assert (len(shop.events), shop.events["user_id"].nunique()) == (2988, 1606)
    assert len(shop.products) == 178
    assert shop.products.iloc[0][["item_id", "title"]].tolist() == ["5555991584", "Memory of Trees"]
    assert hashlib.sha256(reviews.read_bytes()).hexdigest() in shop.account.notes[0]


REVIEW = gzip.compress(b'{"reviewerID": "u", "asin": "007", "overall": 5.0}\n')


def test_metadata_is_never_executed(tmp_path):
    line = f"{{'asin': '007', 'title': open({str(tmp_path / 'ran')!r}, 'w')}}"
    with pytest.raises(UserError, match=r"meta_Digital_Music.json.gz, line 1: not a record"):
        load_folder(tmp_path, REVIEW, gzip.compress(line.encode()))
    assert not (tmp_path / "ran").exists()


def test_metadata_cannot_name_a_local_file(tmp_path):
    shop = load_folder(tmp_path, REVIEW, gzip.compress(b"{'asin': '007', 'imUrl': 'photo.png'}"))
    assert shop.products["image"].tolist() == [""]


def test_a_cut_archive_is_named(tmp_path):
    with pytest.raises(UserError, match=r"reviews_Digital_Music_5.json.gz cannot be read"):
        load_folder(tmp_path, REVIEW[:-12], b"")
