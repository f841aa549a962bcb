"""Each family's output against its library's own documented call."""

import io
import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from pipeline.extractors import extraction
from pipeline.extractors.acceleration import fold_batch_norms
from pipeline.extractors.catalogue import BUILT_IN, ExtractorSpec
from pipeline.extractors.extraction import Extraction
from pipeline.extractors.imputation import Imputer
from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError
from pipeline.project.config import parse_params
from pipeline.settings.modalities import BUILT_IN_MODALITIES as KINDS
from tests.checkpoints import picture, require_hub, with_statistics

PICTURES = [picture(seed, (40 + 9 * seed, 48)) for seed in range(3)]
IMAGES = [Image.open(io.BytesIO(content)) for content in PICTURES]
TEXTS = ["a mug", "a very long lamp " * 30, "green boots for rain"]


def extractor(name, modality, spec=None, **request):
    spec = ExtractorSpec.parse({**BUILT_IN.get(name, {}), **(spec or {})})
    return Extraction(
        Request(
            modality=modality,
            kind=KINDS[modality],
            name=name,
            spec=spec,
            **{"device": "cpu"} | request,
        )
    )


def vectors(running, contents):
    inputs = [(str(i), x.encode() if isinstance(x, str) else x) for i, x in enumerate(contents)]
    return np.concatenate([chunk for _, chunk in running.run(inputs, len(inputs))])


def extract(name, modality, **spec):
    return vectors(extractor(name, modality, spec), PICTURES if modality == "visual" else TEXTS)


def assert_close(found, expected):
    expected = torch.as_tensor(expected).detach().numpy()
    assert np.abs(expected[0] - expected[1]).max() > 1e-3 * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def vision_output(folder, **options):
    inputs = hf.AutoImageProcessor.from_pretrained(folder)(IMAGES, return_tensors="pt")
    return hf.AutoModel.from_pretrained(folder)(**inputs, **options)


@pytest.mark.parametrize("name", ["resnet50", "dinov2"])
def test_vision_models(checkpoints, name):
    expected = vision_output(checkpoints[name]).pooler_output.flatten(1)
    assert_close(extract(name, "visual", checkpoint=checkpoints[name]), expected)


@pytest.mark.parametrize("name", ["clip", "siglip", "align", "altclip"])
def test_both_towers_give_the_joint_embeddings(checkpoints, name):
    folder = checkpoints[name]
    inputs = {
        **hf.AutoImageProcessor.from_pretrained(folder)(IMAGES, return_tensors="pt"),
        **hf.AutoTokenizer.from_pretrained(folder)(
            TEXTS, padding="max_length", truncation=True, return_tensors="pt"
        ),
    }
    expected = hf.AutoModel.from_pretrained(folder)(**inputs)
    assert_close(extract(name, "visual", checkpoint=folder), expected.image_embeds)
    assert_close(extract(name, "textual", checkpoint=folder), expected.text_embeds)


def test_sentence_transformers(checkpoints):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(checkpoints["sbert"], device="cpu").encode(TEXTS)
    assert_close(extract("sbert", "textual", checkpoint=checkpoints["sbert"]), expected)


@pytest.mark.slow
def test_real_weights_from_the_hub():
    from sentence_transformers import SentenceTransformer

    require_hub(BUILT_IN["minilm"]["checkpoint"])
    running = extractor("minilm", "textual")
    expected = SentenceTransformer(BUILT_IN["minilm"]["checkpoint"], device="cpu").encode(TEXTS)
    assert_close(vectors(running, TEXTS), expected)
    assert len(running.metadata["revision"]) == 40


def test_only_new_content_is_encoded_and_the_cost_is_remembered(checkpoints, tmp_path):
    first = extractor("resnet50", "visual", {"checkpoint": checkpoints["resnet50"]})
    before = vectors(first, PICTURES)
    moved = {"checkpoint": str(shutil.copytree(checkpoints["resnet50"], tmp_path / "moved"))}
    again = extractor("resnet50", "visual", moved)
    assert np.array_equal(vectors(again, PICTURES[::-1]), before[::-1])
    assert (first.encoded, again.encoded) == (3, 0)
    assert again.seconds == pytest.approx(first.seconds) and first.seconds > 0
    vectors(again, [*PICTURES, picture(9)])
    assert again.encoded == 1


def test_other_weights_settings_or_precision_share_nothing(checkpoints):
    resnet = {"checkpoint": checkpoints["resnet50"]}
    for running in (
        extractor("resnet50", "visual", resnet),
        extractor("resnet50", "visual", {"checkpoint": checkpoints["dinov2"]}),
        extractor("resnet50", "visual", {**resnet, "normalize": True}),
        extractor("resnet50", "visual", resnet, precision="bfloat16"),
        extractor("resnet50", "visual", resnet, batch_size=1),
    ):
        vectors(running, PICTURES)
        assert running.encoded == 3


def test_an_interrupted_extraction_keeps_its_finished_chunks(checkpoints, monkeypatch):
    monkeypatch.setattr(extraction, "CHUNK_ITEMS", 2)
    first, second = (
        extractor("sbert", "textual", {"checkpoint": checkpoints["sbert"]}) for _ in "12"
    )
    next(first.run([(text, text.encode()) for text in TEXTS], 3))
    vectors(second, TEXTS)
    assert (first.encoded, second.encoded) == (2, 1)


def test_a_checkpoint_that_cannot_be_had_is_named(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise OSError("403 Forbidden")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    (tmp_path / "empty").mkdir()
    for checkpoint in ("nobody/nothing", str(tmp_path / "absent"), str(tmp_path / "empty")):
        with pytest.raises(UserError, match=f"(?s){checkpoint}.*-S extractors.clip.checkpoint="):
            extract("clip", "visual", checkpoint=checkpoint)


def test_a_checkpoints_own_code_runs_only_if_asked(checkpoints, tmp_path, monkeypatch):
    folder, mark = shutil.copytree(checkpoints["resnet50"], tmp_path / "own"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w').close()\nraise ValueError('it ran')")
    config = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules")
    )
    for trusted in (False, True):
        entry = {"checkpoint": str(folder), "trust_remote_code": trusted}
        request = parse_params({"extractors": {"resnet50": entry}}).request("visual")
        with pytest.raises(UserError, match="cannot be had"):
            list(Extraction(request).run([("a", picture(0))], 1))
        assert mark.exists() == trusted


def test_a_checkpoint_with_missing_weights_is_refused(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints["dinov2"], tmp_path / "partial")
    shutil.copy(f"{checkpoints['bert']}/model.safetensors", folder)
    with pytest.raises(UserError, match=r"lacks \d+ weights"):
        extract("dinov2", "visual", checkpoint=str(folder))


@pytest.mark.parametrize("second_reader", [False, True])
def test_batch_norms_are_folded_only_where_that_changes_nothing(second_reader):
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4))
    x = torch.randn(1, 3, 5, 5)
    with_statistics(network).eval()

    def probe():
        raw = network[0](x)
        return network[1](raw) + second_reader * raw

    expected = probe()
    fold_batch_norms(network, probe)
    torch.testing.assert_close(probe(), expected)
    assert isinstance(network[1], torch.nn.BatchNorm2d) == second_reader


def test_imputed_items_get_the_mean():
    chunks = [(["a"], np.float32([[1, 2]])), (["b", "c"], np.float32([[2, 4], [6, 0]]))]
    imputer = Imputer("abcd")
    assert len(list(imputer.watch(chunks))) == 2
    ((ids, imputed),) = imputer.means()
    assert (ids, imputed.tolist()) == (["d"], [[3, 2]])
