"""Encoders read what the items hold."""

import io
import socket

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from pipeline import api
from pipeline.extractors.base import Extractor
from pipeline.extractors.tfidf import words
from pipeline.kernels import backend
from pipeline.messages.errors import UserError
from pipeline.project.config import parse_params
from pipeline.project.stages.check import checked_plans
from pipeline.project.stages.resolving import resolve
from tests.checkpoints import picture, require_hub

CHINESE = [colour + thing for colour in ("红色", "蓝色") for thing in ("衬衫", "煎锅", "雨伞")]


def titled(titles):
    return pd.DataFrame({"item_id": [f"p{n}" for n in range(len(titles))], "title": titles})


def params(folder, titles, textual):
    titled(titles).to_csv(folder / "items.csv", index=False)
    titled(titles).assign(user="a")[["user", "item_id"]].to_csv(folder / "log.csv", index=False)
    files = {"interactions": str(folder / "log.csv"), "items": str(folder / "items.csv")}
    extractor = {"visual": "none", "textual": textual}
    return parse_params({"dataset": {"name": "local", **files}, "extractor": extractor})


@pytest.mark.parametrize(
    ("titles", "encoder"),
    [(CHINESE, "multilingual"), (["Чайник", "Nike куртка"], "multilingual"), (["Café"], "sbert")],
)
def test_a_null_encoder_is_decided_from_the_text(tmp_path, titles, encoder):
    assert resolve(params(tmp_path, titles, None)).params.chosen("textual") == encoder


def test_a_named_encoder_that_cannot_read_stops_before_any_work(tmp_path):
    written = params(tmp_path, CHINESE, "clip")
    with pytest.raises(UserError, match="clip cannot read 100% of the texts.*multilingual"):
        checked_plans(written, resolve(written))


def test_an_unknown_checkpoint_is_judged_by_its_tokenizer(checkpoints):
    own = {"sbert": {"checkpoint": checkpoints["sbert"]}}
    with pytest.raises(UserError, match="cannot read 100%"):
        api.encode(titled(CHINESE), "textual", "sbert", extractors=own)


@pytest.mark.parametrize(
    "titles",
    [["दाल", "दिल", "तेल", "ताल"], ["ガラス", "カラス"], ["ข้าว", "ขาว", "ข่าว"], ["牛奶", "奶牛"]],
)
def test_tfidf_tells_words_apart_in_any_script(titles):
    assert len(api.encode(titled(titles), "textual", "tfidf").drop_duplicates()) == len(titles)


def test_tfidf_finds_what_unspaced_texts_share_and_ignores_accents():
    assert set(words("เสื้อสีแดง")) & set(words("รองเท้าแดง")) >= {"แด", "ดง"}
    assert [*words("Café CRÈME")] == ["cafe", "creme"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "granite"])
def test_an_encoder_on_disk_opens_no_connection(name, monkeypatch):
    from sentence_transformers import SentenceTransformer

    checkpoint = parse_params({}).extractors[name].checkpoint
    require_hub(checkpoint)
    expected = SentenceTransformer(checkpoint, device="cpu").float().encode(["Oak tray"])
    tried = []
    monkeypatch.setattr(socket.socket, "connect", lambda *where: tried.append(where) or 1 / 0)
    np.testing.assert_allclose(
        api.encode(titled(["Oak tray"]), "textual", name), expected, atol=1e-4
    )
    assert not tried


@pytest.mark.slow
def test_sentence_transformers_reads_pictures_alone_and_with_their_text(checkpoints, tmp_path):
    from sentence_transformers import SentenceTransformer

    photos = [Image.open(io.BytesIO(picture(n))).convert("RGB") for n in range(2)]
    for n, photo in enumerate(photos):
        photo.save(tmp_path / f"{n}.png")
    files = [str(tmp_path / "0.png"), str(tmp_path / "1.png"), ""]
    items = titled(["oak tray", "", "wool throw"]).assign(image=files)
    model = SentenceTransformer(checkpoints["qwen3vl"], device="cpu")
    own = {"extractors": {"qwen3vl": {"checkpoint": checkpoints["qwen3vl"]}}}
    found = api.encode(items, "visual", "qwen3vl", **own)
    np.testing.assert_allclose(found, model.encode(photos), atol=1e-4)
    inputs = [{"image": photos[0], "text": "oak tray"}, photos[1], "wool throw"]
    found = api.encode(items, "both", modalities={"both": {"kind": "joint"}}, **own)
    np.testing.assert_allclose(found, [model.encode([x])[0] for x in inputs], atol=1e-4)


class Greedy(Extractor):
    kinds = ("text",)

    def encode(self, inputs):
        if len(inputs) > 3 or "huge" in inputs:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [[len(x)] for x in inputs]


def test_an_encoder_that_runs_out_of_memory_halves_its_batches():
    name = f"{__name__}.Greedy"
    found = api.encode(titled(["x" * n for n in range(1, 11)]), "textual", name, params={})
    assert found[0].tolist() == list(range(1, 11))
    with pytest.raises(UserError, match="out of memory even for one input"):
        api.encode(titled(["huge"]), "textual", name, params={})


def test_auto_takes_no_gpu_that_pytorch_cannot_run_on(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(backend, "_runs_on_cuda", backend._runs_on_cuda.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert backend.choose_device(for_training=True).type == "cpu" and "no kernel" in caplog.text
    with pytest.raises(UserError, match="none here that it can use"):
        backend.choose_device("cuda")
