"""Load a checkpoint through its own library, with its own preprocessing."""

import importlib.util
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.extractors.catalogue import ExtractorSpec
from pipeline.extractors.checkpoints import Checkpoint, on_disk
from pipeline.messages.errors import UserError
from pipeline.settings.modalities import Kind

Inputs = dict[str, Any]
# A head that pooling replaces, and a vector that only wav2vec2's training reads.
_DISPENSABLE = ("pooler.", "masked_spec_embed")
_SHORTEST_SOUND_SECONDS = 0.1
_MOVES_POSITIONS = "interpolate_pos_encoding"


@dataclass(frozen=True)
class Network:
    module: nn.Module
    prepare: Callable[[list[Any]], Inputs]
    """Pictures, texts or a window of sound to tensors."""
    embedding: Callable[[Inputs], Tensor | None]
    last_layer: Callable[[Inputs], Tensor]
    token_limit: int | None = None
    tokenizer: Any = None
    sampling_rate: int | None = None


def load_network(spec: ExtractorSpec, checkpoint: Checkpoint, kind: Kind) -> Network:
    """From the disk first, because the libraries wait for minutes on a hub that is away."""
    if copy := on_disk(checkpoint, spec, reads_text=kind in ("text", "joint")):
        with suppress(Exception):  # Each library has its own errors for a file that is absent.
            return _load(spec, copy, kind)
    return _load(spec, checkpoint, kind)


def _load(spec: ExtractorSpec, checkpoint: Checkpoint, kind: Kind) -> Network:
    if spec.library == "transformers":
        with _quiet_transformers():
            return _transformers(spec, checkpoint, kind)
    if spec.library == "sentence-transformers":
        with _quiet_transformers():
            return _sentence_transformers(spec, checkpoint, kind)
    if spec.library == "open_clip":
        return _open_clip(checkpoint, kind)
    return (_timm if spec.library == "timm" else _torchvision)(spec, checkpoint)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    # Its report of unused classifier weights is noise here. Missing weights are checked below.
    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _token_limit(spec: ExtractorSpec, most: int) -> int:
    if spec.max_tokens and spec.max_tokens > most:
        raise ValueError(f"max_tokens is {spec.max_tokens}, but the model reads at most {most}")
    return spec.max_tokens or most


def _transformers(spec: ExtractorSpec, checkpoint: Checkpoint, kind: Kind) -> Network:
    from transformers import AutoFeatureExtractor, AutoImageProcessor, AutoModel, AutoTokenizer

    where = checkpoint.location
    options = {"revision": checkpoint.hub_revision, "trust_remote_code": spec.trust_remote_code}
    model, loading = AutoModel.from_pretrained(
        where, dtype=torch.float32, output_loading_info=True, **options
    )
    missing = sorted(loading["missing_keys"])
    if essential := [key for key in missing if not key.startswith(_DISPENSABLE)]:
        raise ValueError(f"it lacks {len(essential)} weights, such as {essential[0]}")
    if kind == "audio":
        return _sound(model, AutoFeatureExtractor.from_pretrained(where, **options))
    tower = "get_image_features" if kind == "image" else "get_text_features"
    forward = getattr(model, tower, model)
    if kind == "image" and spec.picture_size and _MOVES_POSITIONS in _parameters(forward):
        forward = partial(forward, **{_MOVES_POSITIONS: True})

    def embedding(inputs: Inputs) -> Tensor | None:
        # A pooler without saved weights would be random.
        return None if missing else _own_vector(forward(**inputs))

    def last_layer(inputs: Inputs) -> Tensor:
        return forward(**inputs).last_hidden_state

    if kind == "image":
        processor = AutoImageProcessor.from_pretrained(where, **options)
        return Network(
            model,
            lambda images: dict(processor(images, return_tensors="pt")),
            embedding,
            last_layer,
        )

    tokenizer = AutoTokenizer.from_pretrained(where, **options)
    text_config = getattr(model.config, "text_config", model.config)
    positions = getattr(text_config, "max_position_embeddings", tokenizer.model_max_length)
    limit = _token_limit(spec, min(tokenizer.model_max_length, positions))
    padding = "max_length" if spec.pad_to_limit else "longest"

    def tokenize(texts: list[str]) -> Inputs:
        if spec.pad_to:
            cut = tokenizer(texts, truncation=True, max_length=limit)
            whole = tokenizer.pad(cut, "max_length", spec.pad_to, return_tensors="pt")
            return dict(whole)
        settings = {"padding": padding, "truncation": True, "max_length": limit}
        return dict(tokenizer(texts, return_tensors="pt", **settings))

    return Network(model, tokenize, embedding, last_layer, limit, tokenizer)


def _own_vector(output: Any) -> Tensor | None:
    return output if isinstance(output, Tensor) else getattr(output, "pooler_output", None)


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(getattr(function, "forward", function)).parameters)


def _sound(model: Any, processor: Any) -> Network:
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    rate = processor.sampling_rate
    if hasattr(model, "get_audio_features"):
        return _sound_tower(model, processor)

    def prepare(windows: list[np.ndarray]) -> Inputs:
        (samples,) = windows
        samples = np.pad(samples, (0, max(0, int(_SHORTEST_SOUND_SECONDS * rate) - len(samples))))
        inputs = dict(processor(samples, sampling_rate=rate, return_tensors="pt"))
        inputs = {"sound": inputs[model.main_input_name]}
        if model.config.model_type == "whisper":  # It pads to 30 s, which must not be pooled.
            frames = model.config.max_source_positions
            heard = torch.arange(frames) < frames * len(samples) / processor.n_samples
            inputs["attention_mask"] = heard[None].long()
        return inputs

    def last_layer(inputs: Inputs) -> Tensor:
        return encoder(inputs["sound"]).last_hidden_state

    return Network(encoder, prepare, last_layer, last_layer, sampling_rate=rate)


def _sound_tower(model: Any, processor: Any) -> Network:
    """Of a model like CLAP, which puts sounds and words in one space."""
    rate = processor.sampling_rate

    def prepare(windows: list[np.ndarray]) -> Inputs:
        # Resampling can leave a sample too many, and the processor would crop at random.
        samples = windows[0][: processor.nb_max_samples]
        return dict(processor(samples, sampling_rate=rate, return_tensors="pt"))

    def embedding(inputs: Inputs) -> Tensor | None:
        return _own_vector(model.get_audio_features(**inputs))

    def last_layer(inputs: Inputs) -> Tensor:
        return model.get_audio_features(**inputs).last_hidden_state

    return Network(model, prepare, embedding, last_layer, sampling_rate=rate)


def _open_clip(checkpoint: Checkpoint, kind: Kind) -> Network:
    if importlib.util.find_spec("open_clip") is None:
        raise UserError("Install open_clip first: pip install 'multimodal-rec-eval[open-clip]'")
    import open_clip
    from huggingface_hub import snapshot_download

    folder = checkpoint.location
    if not checkpoint.is_local:
        download = partial(snapshot_download, folder, revision=checkpoint.revision)
        folder = download(allow_patterns=["open_clip*.safetensors", "*.json", "*.txt", "*.model"])
        if not any(Path(folder).glob("*.safetensors")):
            download(allow_patterns=["open_clip*.bin"])
    if not any(Path(folder).glob("*.safetensors")) and not any(Path(folder).glob("*.bin")):
        raise ValueError("it holds no weights")  # open_clip would go on with random ones.
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{folder}")

    def embedding(inputs: Inputs) -> Tensor:
        if kind == "image":
            return model.encode_image(inputs["pixel_values"])
        return model.encode_text(inputs["input_ids"])

    if kind == "image":
        return Network(model, _stacked(transform), embedding, embedding)
    tokenize = open_clip.get_tokenizer(f"local-dir:{folder}")
    return Network(model, lambda texts: {"input_ids": tokenize(texts)}, embedding, embedding)


def _sentence_transformers(spec: ExtractorSpec, checkpoint: Checkpoint, kind: Kind) -> Network:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        checkpoint.location,
        revision=checkpoint.hub_revision,
        trust_remote_code=spec.trust_remote_code,
        device="cpu",
    ).float()
    if not model.supports(("image", "text") if kind == "joint" else kind):
        raise ValueError(f"it does not read {kind} input")
    # Static embeddings read any length, and their tokenizer pads nothing.
    tokenizer = model.tokenizer if kind == "text" and callable(model.tokenizer) else None
    if spec.max_tokens and tokenizer:
        model.max_seq_length = _token_limit(spec, model.tokenizer.model_max_length)
    prompt = model.prompts.get(spec.prompt_name or model.default_prompt_name)
    return Network(
        model,
        lambda inputs: dict(model.preprocess(inputs, prompt=prompt)),
        lambda inputs: model(inputs)["sentence_embedding"],
        lambda inputs: model(inputs)["token_embeddings"],
        model.max_seq_length,
        tokenizer,
    )


def _timm(spec: ExtractorSpec, checkpoint: Checkpoint) -> Network:
    import timm

    source = f"hf-hub:{checkpoint.location}@{checkpoint.revision}"
    if checkpoint.is_local:
        source = f"local-dir:{checkpoint.location}"
    model = timm.create_model(source, pretrained=True, num_classes=0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def last_layer(inputs: Inputs) -> Tensor:
        output = model.forward_features(inputs["pixel_values"])
        return output.movedim(-1, 1) if getattr(model, "output_fmt", "") == "NHWC" else output

    return Network(model, _stacked(transform), lambda x: model(x["pixel_values"]), last_layer)


def _torchvision(spec: ExtractorSpec, checkpoint: Checkpoint) -> Network:
    from torchvision import models, transforms

    published = models.get_model_weights(spec.architecture)
    weights = published.DEFAULT if checkpoint.is_local else published[checkpoint.location]
    model = models.get_model(spec.architecture, weights=None if checkpoint.is_local else weights)
    # The embedding is whatever the classifier reads.
    head = [name for name, part in model.named_modules() if isinstance(part, nn.Linear)][-1]
    model.set_submodule(head, nn.Identity())
    if checkpoint.is_local:
        _load_backbone(model, Path(checkpoint.location))
    transform = recipe = weights.transforms()
    if spec.preprocessing == "stretch":
        square = transforms.Resize(recipe.crop_size * 2, transforms.InterpolationMode.BICUBIC)
        scale = transforms.Normalize(recipe.mean, recipe.std)
        transform = transforms.Compose([square, transforms.ToTensor(), scale])

    def forward(inputs: Inputs) -> Tensor:
        return model(inputs["pixel_values"])

    return Network(model, _stacked(transform), forward, forward)


def _load_backbone(model: nn.Module, path: Path) -> None:
    """From a plain state dict, or one saved by MMFashion. Pickled code is refused, never run."""
    from safetensors.torch import load_file

    if path.is_dir():
        files = [file for file in path.iterdir() if file.suffix in (".pth", ".pt", ".safetensors")]
        if len(files) != 1:
            raise ValueError(f"the folder holds {len(files)} weight files, not one")
        path = files[0]
    saved: Any
    if path.suffix == ".safetensors":
        saved = load_file(path)
    else:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    state = {
        key.removeprefix("module.").removeprefix("backbone."): value
        for key, value in saved.get("state_dict", saved).items()
    }
    if missing := model.load_state_dict(state, strict=False).missing_keys:
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")


def _stacked(transform: Callable[[Any], Tensor]) -> Callable[[list[Any]], Inputs]:
    return lambda images: {"pixel_values": torch.stack([transform(image) for image in images])}
