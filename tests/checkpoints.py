"""Tiny checkpoints of the real classes, with random weights, saved to folders."""

import io
import string

import numpy as np
import pytest
import soundfile
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from PIL import Image

LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VISION = {**LAYERS, "image_size": 32, "patch_size": 8}
SIZE = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
SQUARE = {"size": {"height": 32, "width": 32}}


def picture(seed, size=(40, 48), format="PNG"):
    pixels = np.random.default_rng(seed).integers(256, size=(4, 4, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC).save(file, format)
    return file.getvalue()


def require_hub(checkpoint):
    """The hub's own client is asked, so that no fault of ours can make a test skip."""
    try:
        hf_hub_download(checkpoint, "config.json")
    except (LocalEntryNotFoundError, HfHubHTTPError):
        pytest.skip(f"needs {checkpoint} from the Hugging Face hub")


def sound(pitch, seconds=0.5, rate=16_000, format="WAV", channels=1):
    times, file = np.arange(int(seconds * rate)) / rate, io.BytesIO()
    wave = 0.3 * np.sin(2 * np.pi * pitch * times) + 0.1 * np.sin(4 * np.pi * pitch * times)
    soundfile.write(file, np.tile(wave[:, None], channels), rate, format=format)
    return file.getvalue()


def word_pieces():
    letters = [*string.ascii_lowercase, *string.digits]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return hf.BertTokenizer(vocab=vocabulary, model_max_length=64)


TEXT = {**LAYERS, "vocab_size": 80, "max_position_embeddings": 64}


def with_statistics(model):
    """Fresh batch norms are the identity, which would hide a wrong fold."""
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.running_mean.normal_(std=0.1)
            part.running_var.uniform_(0.5, 1.5)
            part.weight.data.uniform_(0.5, 1.5)
    return model


class Checkpoints:
    """`checkpoints["clip"]` is a folder, made on first use."""

    def __init__(self, root):
        self.root = root

    def __getitem__(self, name):
        folder = self.root / name
        if not folder.exists():
            torch.manual_seed(0)
            for part in getattr(self, name)(folder):
                part.save_pretrained(str(folder))
        return str(folder)

    def resnet50(self, _):
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
        model = with_statistics(hf.ResNetForImageClassification(config))
        return model, hf.ConvNextImageProcessor(size={"shortest_edge": 32})

    def dinov2(self, _):
        sizes = {key: value for key, value in VISION.items() if key != "intermediate_size"}
        return hf.Dinov2Model(hf.Dinov2Config(**sizes)), hf.BitImageProcessor(**SIZE)

    def clip(self, _):
        letters = list(string.ascii_lowercase)
        tokens = [*letters, *(f"{c}</w>" for c in letters), "<|startoftext|>", "<|endoftext|>"]
        vocabulary = {token: number for number, token in enumerate(tokens)}
        tokenizer = hf.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=64)
        text = {**TEXT, "bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53}
        config = hf.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=24)
        return hf.CLIPModel(config), tokenizer, hf.CLIPImageProcessor(**SIZE)

    def siglip(self, _):
        config = hf.SiglipConfig(text_config=TEXT, vision_config=VISION)
        tokenizer = word_pieces()
        tokenizer.init_kwargs["model_input_names"] = ["input_ids"]
        return hf.SiglipModel(config), tokenizer, hf.SiglipImageProcessor(**SQUARE)

    def align(self, _):
        vision = {"image_size": 64, "width_coefficient": 0.25, "depth_coefficient": 0.2}
        config = hf.AlignConfig(text_config=TEXT, vision_config=vision, projection_dim=80)
        model = hf.AlignModel(config)
        for part in model.modules():  # Its own tiny start would fade every picture to nothing.
            if isinstance(part, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(part.weight)
        processor = hf.EfficientNetImageProcessor(size={"height": 64, "width": 64})
        return with_statistics(model), word_pieces(), processor

    def altclip(self, _):
        text = {**TEXT, "max_position_embeddings": 66, "project_dim": 32, "pad_token_id": 0}
        config = hf.AltCLIPConfig(text_config=text, vision_config=VISION, projection_dim=24)
        return hf.AltCLIPModel(config), word_pieces(), hf.CLIPImageProcessor(**SIZE)

    def vit(self, _):
        return hf.ViTForImageClassification(hf.ViTConfig(**VISION)), hf.ViTImageProcessor(**SQUARE)

    def whisper(self, _):
        halves = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
        sizes = {f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in halves.items()}
        config = hf.WhisperConfig(d_model=16, init_std=0.3, **sizes)
        return hf.WhisperModel(config), hf.WhisperFeatureExtractor()

    def wav2vec2(self, _):
        config = hf.Wav2Vec2Config(**LAYERS, conv_dim=[16] * 7, num_conv_pos_embedding_groups=2)
        return hf.Wav2Vec2Model(config), hf.Wav2Vec2FeatureExtractor()

    def clap(self, _):
        audio = {"depths": [1, 1, 1, 1], "patch_embeds_hidden_size": 8, "hidden_size": 64}
        audio["num_attention_heads"] = [1, 1, 2, 2]
        text = {**TEXT, "max_position_embeddings": 66, "pad_token_id": 0}
        config = hf.ClapConfig(text_config=text, audio_config=audio, projection_dim=16)
        return hf.ClapModel(config), word_pieces(), hf.ClapFeatureExtractor(truncation="rand_trunc")

    def ast(self, _):
        config = hf.ASTConfig(**LAYERS, max_length=100, initializer_range=0.2)
        return hf.ASTModel(config), hf.ASTFeatureExtractor(max_length=100)

    def bert(self, _):
        return hf.BertModel(hf.BertConfig(**TEXT)), word_pieces()

    def sbert(self, _):
        from sentence_transformers import SentenceTransformer

        return [SentenceTransformer(self["bert"], device="cpu")]

    def qwen3vl(self, _):
        from sentence_transformers import SentenceTransformer

        return [SentenceTransformer(self["qwen3vl_network"], device="cpu")]

    def qwen3vl_network(self, _):
        marks = ["<|endoftext|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]
        tokens = [*marks, "<|video_pad|>", *string.ascii_lowercase, "Ġ"]
        vocabulary = {token: number for number, token in enumerate(tokens)}
        tokenizer = hf.Qwen2Tokenizer(vocab=vocabulary, merges=[], extra_special_tokens=marks[1:])
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
        text = {**TEXT, "num_key_value_heads": 2, "head_dim": 16, "rope_parameters": rope}
        vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2}
        vision |= {"out_hidden_size": 32, "patch_size": 4, "deepstack_visual_indexes": []}
        ids = {"vision_start_token_id": 1, "vision_end_token_id": 2, "image_token_id": 3}
        config = hf.Qwen3VLConfig(text_config=text, vision_config=vision, video_token_id=4, **ids)
        template = (
            "{% for m in messages %}{% for x in m.content %}{% if x.type == 'image' %}"
            "<|vision_start|><|image_pad|><|vision_end|>{% else %}{{ x.text }}{% endif %}"
            "{% endfor %}{% endfor %}"
        )
        size = {"shortest_edge": 64, "longest_edge": 1024}
        pictures = hf.Qwen2VLImageProcessor(patch_size=4, size=size)
        videos = hf.Qwen3VLVideoProcessor()
        processor = hf.Qwen3VLProcessor(pictures, tokenizer, videos, chat_template=template)
        return hf.Qwen3VLModel(config), processor
