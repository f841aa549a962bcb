"""An encoder behind OpenAI's protocol, on loopback."""

import zlib

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.datasets.fetching import hosts
from pipeline.extractors import request
from pipeline.messages.errors import UserError
from tests.projects import Project, write_shop

KEY = "sk-abcdef0123456789wxyz"
PATH = "/v1/embeddings"
ITEMS = pd.DataFrame({"item_id": range(100), "title": [f"ware {n}" for n in range(100)]})


def vector(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=6).astype("f").tolist()


def embeddings(asked):
    """It answers in reverse order, and has limits of its own."""
    texts = asked["input"]
    if len(texts) > 40:
        return 413, {"error": "batch size"}
    if max(map(len, texts)) > 1000:
        return 400, {"error": {"message": "This model's maximum context length is 250 tokens"}}
    data = [{"index": n, "embedding": vector(x)} for n, x in enumerate(texts)]
    return 200, {"data": data[::-1], "usage": {"prompt_tokens": 3 * len(texts)}}


@pytest.fixture
def entry(server, monkeypatch):
    monkeypatch.setenv("RECEVAL_API_KEY", KEY)
    monkeypatch.setattr(hosts, "_FIRST_PAUSE", 0.01)
    server.files[PATH] = embeddings
    return {"ours": {"library": "endpoint", "address": f"{server.url}/v1", "checkpoint": "m"}}


def test_it_keeps_the_order_backs_off_and_asks_nothing_twice(server, entry):
    server.faults[PATH] = [503, 500, "cut"]
    found = api.encode(ITEMS, "textual", "ours", extractors=entry)
    assert found.to_numpy().tolist() == [*map(vector, ITEMS["title"])]
    first = server.requests[PATH][0]
    assert (first["Authorization"], first["json"]["model"]) == (f"Bearer {KEY}", "m")
    server.requests.clear()
    assert api.encode(ITEMS, "textual", "ours", extractors=entry).equals(found)
    assert not server.requests


def test_only_a_text_that_is_too_long_is_cut(entry):
    items = pd.DataFrame({"item_id": ["a", "b"], "title": ["x" * 1200, "y" * 900]})
    found = api.encode(items, "textual", "ours", extractors=entry)
    assert found.to_numpy().tolist() == [vector("x" * 900), vector("y" * 900)]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {"error": f"Wrong key {KEY}, or sk-abc****wxyz"}), "HTTP 401"),
        ((200, {"vectors": []}), "holds no embeddings"),
        ((200, {"data": [{"index": 0, "embedding": [1]}]}), "1 vectors for 64 texts"),
    ],
)
def test_a_fault_names_its_cause_and_never_the_key(server, entry, reply, cause):
    server.files[PATH] = lambda asked: reply
    with pytest.raises(UserError, match=cause) as error:
        api.encode(ITEMS, "textual", "ours", extractors=entry)
    assert "sk-" not in str(error.value) and "wxyz" not in str(error.value)


def test_no_redirect_is_followed(server, entry):
    server.faults[PATH] = [("redirect", f"{server.url}/elsewhere")]
    with pytest.raises(UserError, match="HTTP 302"):
        api.encode(ITEMS, "textual", "ours", extractors=entry)
    assert list(server.requests) == [PATH]


def test_a_saved_file_alone_calls_no_address(server, entry, tmp_path, monkeypatch):
    rows = pd.DataFrame([(u, (u + n) % 100) for u in range(100) for n in range(5)])
    text = api.encode(ITEMS, "textual", "ours", extractors=entry)
    model = api.fit(
        rows.set_axis(["user", "item"], axis=1), "content_knn", items=ITEMS, textual=text
    )
    model.save(file := tmp_path / "model.safetensors")
    assert KEY.encode() not in file.read_bytes()
    request.named_endpoints.clear()
    server.requests.clear()
    with pytest.raises(UserError, match="RECEVAL_ALLOW_ENDPOINTS"):
        api.load(file).search("ware 7")
    assert not server.requests
    monkeypatch.setenv("RECEVAL_ALLOW_ENDPOINTS", entry["ours"]["address"])
    assert api.load(file).search("ware 7")["item_id"][0] == "7"


@pytest.mark.slow
def test_a_run_records_its_tokens_and_stores_no_key(entry, tmp_path, monkeypatch):
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={"visual": "none", "textual": "ours"},
        extractors=entry,
        models=["content_knn"],
    )
    project.run_stages(monkeypatch, until="report")
    record = project.json("data/features/textual.json")
    assert record["tokens"] > 0 and record["seconds"] > 0
    assert not [x for x in tmp_path.rglob("*") if x.is_file() and KEY.encode() in x.read_bytes()]
