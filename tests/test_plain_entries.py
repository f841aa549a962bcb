"""An entry with only a library, a checkpoint and modalities gives the library's own vectors."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import transformers as hf
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer

from pipeline import api
from tests.checkpoints import sound, word_pieces
from tests.test_extractors import IMAGES, TEXTS, assert_close, extract, extractor, vectors


def entry(library, checkpoint, modality):
    return {"library": library, "checkpoint": str(checkpoint), "modalities": [modality]}


@pytest.mark.parametrize("max_tokens", [None, 12])
def test_siglips_text_is_padded_to_its_full_length(checkpoints, max_tokens):
    folder = checkpoints["siglip"]
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    cut = tokenizer(TEXTS, truncation=True, max_length=max_tokens)["input_ids"]
    padded = torch.tensor([ids + [tokenizer.pad_token_id] * (64 - len(ids)) for ids in cut])
    mask = padded != tokenizer.pad_token_id
    expected = hf.AutoModel.from_pretrained(folder).get_text_features(padded, mask).pooler_output
    spec = entry("transformers", folder, "textual")
    assert_close(extract("own", "textual", **spec, max_tokens=max_tokens), expected)


def test_items_are_documents_and_a_search_is_a_query(checkpoints, tmp_path):
    prompts = {"query": "find ", "document": "about "}
    model = SentenceTransformer(checkpoints["sbert"], device="cpu", prompts=prompts)
    model.save(str(tmp_path / "m"))
    items = pd.DataFrame({"item_id": ["a", "b", "c"], "title": TEXTS})
    own = {"own": entry("sentence-transformers", tmp_path / "m", "textual")}
    text = api.encode(items, "textual", "own", extractors=own)
    documents = model.encode_document([x.strip() for x in TEXTS])
    assert_close(text.to_numpy(), documents)
    rows = pd.DataFrame({"user_id": np.arange(30) // 3, "item_id": ["a", "b", "c"] * 10})
    found = api.fit(rows, "pop", textual=text).search("mug").sort_values("item_id")["score"]
    expected = model.similarity(model.encode_query(["mug"]), documents)[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_static_embeddings(tmp_path):
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    table = StaticEmbedding(word_pieces().backend_tokenizer, embedding_dim=8)
    SentenceTransformer(modules=[table], device="cpu").save(str(tmp_path / "m"))
    items = pd.DataFrame({"item_id": ["a", "b", "c"], "title": TEXTS})
    own = {"own": entry("sentence-transformers", tmp_path / "m", "textual")}
    expected = SentenceTransformer(str(tmp_path / "m"), device="cpu").encode(TEXTS)
    assert_close(api.encode(items, "textual", "own", extractors=own).to_numpy(), expected)


def test_a_tower_that_returns_a_bare_tensor(checkpoints, monkeypatch):
    folder = checkpoints["siglip"]
    pixels = hf.AutoImageProcessor.from_pretrained(folder)(IMAGES, return_tensors="pt")
    expected = hf.AutoModel.from_pretrained(folder).get_image_features(**pixels).pooler_output
    whole = hf.SiglipModel.get_image_features
    monkeypatch.setattr(
        hf.SiglipModel, "get_image_features", lambda *x, **y: whole(*x, **y).pooler_output
    )
    assert_close(extract("own", "visual", **entry("transformers", folder, "visual")), expected)


@pytest.mark.parametrize(("name", "seconds", "rate"), [("clap", 10, 48_000), ("ast", 1, 16_000)])
def test_every_part_of_a_long_sound_is_heard(checkpoints, name, seconds, rate):
    folder = checkpoints[name]
    model = hf.AutoModel.from_pretrained(folder)
    processor = hf.AutoFeatureExtractor.from_pretrained(folder)
    tones = [soundfile.read(io.BytesIO(sound(x, seconds, rate)))[0] for x in (200, 900, 3000)]

    def heard(samples):
        inputs = processor(samples, sampling_rate=rate, return_tensors="pt")
        if name == "clap":
            return model.get_audio_features(**inputs).pooler_output[0]
        return model(**inputs).last_hidden_state[0].mean(0)

    files = []
    for ending in tones[1:]:
        soundfile.write(file := io.BytesIO(), np.append(tones[0], ending), rate, format="WAV")
        files.append(file.getvalue())
    expected = torch.stack([(heard(tones[0]) + heard(ending)) / 2 for ending in tones[1:]])
    found = vectors(extractor("own", "audio", entry("transformers", folder, "audio")), files)
    np.testing.assert_allclose(found, expected.detach(), atol=2e-3 * expected.abs().max().item())
    assert not np.allclose(found[0], found[1], atol=1e-2 * np.abs(found).max())


def test_open_clip(tmp_path):
    open_clip = pytest.importorskip("open_clip")
    layers = {"layers": 1, "width": 64}
    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "patch_size": 8, **layers},
        "text_cfg": {"context_length": 16, "heads": 2, **layers},
    }
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), tmp_path / "open_clip_model.safetensors")
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{tmp_path}")
    expected = {
        "visual": model.eval().encode_image(torch.stack([*map(transform, IMAGES)])),
        "textual": model.encode_text(open_clip.get_tokenizer(f"local-dir:{tmp_path}")(TEXTS)),
    }
    spec = entry("open_clip", tmp_path, "visual") | {"modalities": list(expected)}
    for modality, own in expected.items():
        assert_close(extract("own", modality, **spec), own)
