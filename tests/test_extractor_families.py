"""Layers, pooling, and the families that are set up in params.yaml alone."""

import argparse
import shutil

import pytest
import timm
import torch
import torchvision
import transformers as hf
from torchvision import transforms
from torchvision.models.feature_extraction import create_feature_extractor

from pipeline.extractors.acceleration import has_onednn
from pipeline.messages.errors import UserError
from pipeline.project.config import parse_params
from tests.checkpoints import with_statistics
from tests.test_extractors import (
    IMAGES,
    TEXTS,
    assert_close,
    extract,
    extractor,
    vectors,
    vision_output,
)


def test_vit_gives_what_its_classifier_reads(checkpoints):
    expected = vision_output(checkpoints["vit"]).last_hidden_state[:, 0]
    assert_close(extract("vit", "visual", checkpoint=checkpoints["vit"]), expected)
    with pytest.raises(UserError, match="no trained embedding.*pooling"):
        extract("vit", "visual", checkpoint=checkpoints["vit"], pooling=None)


def test_an_inner_layer_of_a_vision_model(checkpoints):
    folder = checkpoints["resnet50"]
    expected = vision_output(folder, output_hidden_states=True).hidden_states[1].amax((2, 3))
    found = extract(
        "resnet50", "visual", checkpoint=folder, layer="encoder.stages.0", pooling="max"
    )
    assert_close(found, expected)
    with pytest.raises(UserError, match="no layer 'stage1'.*encoder.stages"):
        extract("resnet50", "visual", checkpoint=folder, layer="stage1")


def test_a_text_model_with_layer_mean_and_token_limit(checkpoints):
    folder = checkpoints["bert"]
    tokenizer, model = (
        hf.AutoTokenizer.from_pretrained(folder),
        hf.AutoModel.from_pretrained(folder),
    )
    alone = (tokenizer(text, truncation=True, max_length=12, return_tensors="pt") for text in TEXTS)
    expected = [model(**x, output_hidden_states=True).hidden_states[1].mean(1) for x in alone]
    spec = {"library": "transformers", "modalities": ["textual"], "checkpoint": folder}
    found = extract("own", "textual", **spec, layer="encoder.layer.0", max_tokens=12)
    assert_close(found, torch.cat(expected))
    with pytest.raises(UserError, match="reads at most 64"):
        extract("own", "textual", **spec, max_tokens=65)


def test_e5_gets_its_prefix(checkpoints):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(checkpoints["sbert"], device="cpu")
    model.max_seq_length = 16
    expected = model.encode(TEXTS, prompt="query: ", normalize_embeddings=True)
    found = extract("e5", "textual", checkpoint=checkpoints["sbert"], max_tokens=16, normalize=True)
    assert_close(found, expected)


@pytest.mark.parametrize("architecture", ["resnet18", "test_vit"])
def test_timm(tmp_path, architecture):
    timm.models._hub.save_for_hf(
        with_statistics(timm.create_model(architecture)), tmp_path / "m", safe_serialization=True
    )
    model = timm.create_model(f"local-dir:{tmp_path / 'm'}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    spec = {"library": "timm", "modalities": ["visual"], "checkpoint": str(tmp_path / "m")}
    assert_close(extract("own", "visual", **spec), model(torch.stack([*map(transform, IMAGES)])))


@pytest.fixture(scope="module")
def resnet():
    return with_statistics(torchvision.models.resnet50()).eval()


def pooled(model, transform):
    features = create_feature_extractor(model, ["avgpool"])
    return features(torch.stack([*map(transform, IMAGES)]))["avgpool"].flatten(1)


@pytest.mark.slow
def test_torchvision_by_the_name_of_its_weights(resnet, tmp_path, monkeypatch):
    weights = torchvision.models.ResNet50_Weights.IMAGENET1K_V2
    # Random weights lie where torchvision would keep its download.
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(resnet.state_dict(), tmp_path / "hub/checkpoints" / weights.url.split("/")[-1])
    expected = pooled(resnet, weights.transforms())
    assert_close(extract("resnet50_torchvision", "visual"), expected)
    assert_close(extract("resnet50_torchvision", "visual", layer="layer4"), expected)


def test_mmfashion_reads_the_backbone_and_stretches(resnet, tmp_path):
    state = {f"backbone.{k}": v for k, v in resnet.state_dict().items() if not k.startswith("fc.")}
    saved = {"meta": {"epoch": 1}, "state_dict": {**state, "attr_predictor.w": torch.ones(1)}}
    torch.save(saved, tmp_path / "latest.pth")
    transform = transforms.Compose(
        [
            lambda image: image.resize((224, 224), 3),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    found = extract("mmfashion", "visual", checkpoint=str(tmp_path / "latest.pth"))
    assert_close(found, pooled(resnet, transform))


@pytest.mark.parametrize(
    ("saved", "message"),
    [({"meta": argparse.Namespace()}, "pickled code is never run"), ({"state_dict": {}}, "lacks")],
)
def test_mmfashion_refuses_other_files(tmp_path, saved, message):
    torch.save(saved, tmp_path / "latest.pth")
    with pytest.raises(UserError, match=message):
        extract("mmfashion", "visual", checkpoint=str(tmp_path / "latest.pth"))


def test_an_extractor_is_added_in_params_alone():
    own = {"library": "timm", "checkpoint": "timm/resnet18.a1_in1k", "modalities": ["visual"]}
    chosen = {"visual": "small", "normalize": True, "max_tokens": 50}
    params = parse_params({"extractors": {"small": own}, "extractor": chosen})
    visual, textual = params.request("visual").spec, params.request("textual").spec
    assert (visual.library, visual.normalize, visual.max_tokens) == ("timm", True, None)
    assert textual.max_tokens == 50


@pytest.mark.skipif(not has_onednn(), reason="int8 needs an x86 processor")
def test_int8_stays_near_and_does_not_depend_on_the_batch(checkpoints):
    spec = {"checkpoint": checkpoints["sbert"]}
    exact, running = (
        extract("sbert", "textual", **spec),
        extractor("sbert", "textual", spec, precision="int8"),
    )
    found = vectors(running, TEXTS)
    assert 1e-5 < abs(found - exact).max() < 0.1 * abs(exact - exact.mean(0)).max()
    alone = extractor("sbert", "textual", spec, precision="int8", batch_size=1)
    assert abs(vectors(alone, TEXTS) - found).max() < 0.5 * abs(found - exact).max()


@pytest.mark.parametrize("name", ["resnet50", "vit"])
def test_a_smaller_picture_size_shrinks_the_networks_input(tmp_path, checkpoints, name):
    folder = shutil.copytree(checkpoints[name], tmp_path / name)
    processor = hf.AutoImageProcessor.from_pretrained(folder)
    processor.size = dict.fromkeys(dict(processor.size), 64)
    processor.save_pretrained(folder)
    pixels = hf.AutoImageProcessor.from_pretrained(folder)(IMAGES, return_tensors="pt")[
        "pixel_values"
    ]
    pixels = torch.nn.functional.interpolate(pixels, 48, mode="bilinear", antialias=True)
    model = hf.AutoModel.from_pretrained(folder)
    if name == "vit":
        expected = model(pixels, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    else:
        expected = model(pixels).pooler_output.flatten(1)
    assert_close(extract(name, "visual", checkpoint=str(folder), picture_size=48), expected)
