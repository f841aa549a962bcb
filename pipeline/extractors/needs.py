"""What a checkpoint's own files say about how to use it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.extractors.catalogue import ExtractorSpec
from pipeline.extractors.checkpoints import Checkpoint
from pipeline.extractors.request import Request

# These text towers were trained on padded input, and read its last position.
_PADDED = ("siglip", "siglip2", "siglip_text_model", "siglip2_text_model")
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")
_SECONDS_PER_FRAME = 0.01


def as_intended(request: Request, checkpoint: Checkpoint) -> Request:
    """With those needs in its entry, where they become part of the cache's key."""
    spec = request.spec
    if spec is None or not request.reads_needs:
        return request
    needs: dict[str, Any] = {}
    if spec.library == "sentence-transformers":
        needs = _prompt(spec, checkpoint, request.is_query)
    elif spec.library == "transformers" and request.kind == "text":
        needs = _padding(spec, checkpoint)
    elif spec.library == "transformers" and request.kind == "audio":
        needs = _window(spec, checkpoint)
    return request.model_copy(update={"spec": spec.model_copy(update=needs)})


def _prompt(spec: ExtractorSpec, checkpoint: Checkpoint, is_query: bool) -> dict[str, Any]:
    """An entry with a prefix has a prompt of its own."""
    config = _settings(checkpoint, "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    wanted = ("query",) if is_query else (spec.prompt_name, *_DOCUMENT_PROMPTS)
    name = next((name for name in wanted if prompts.get(name)), None)
    if spec.prefix or name in (None, config.get("default_prompt_name")):
        return {}
    return {"prompt_name": name}


def _padding(spec: ExtractorSpec, checkpoint: Checkpoint) -> dict[str, Any]:
    config = _settings(checkpoint, "config.json")
    if config.get("model_type") not in _PADDED:
        return {}
    if not spec.max_tokens:
        return {"pad_to_limit": True}
    positions = config.get("text_config", config).get("max_position_embeddings", 64)
    return {"pad_to_limit": True, "pad_to": spec.pad_to or positions}


def _window(spec: ExtractorSpec, checkpoint: Checkpoint) -> dict[str, Any]:
    config = _settings(checkpoint, "config.json")
    if spec.window_seconds:
        return {}
    if config.get("model_type") == "clap":
        return {"window_seconds": 10}
    if config.get("model_type") == "audio-spectrogram-transformer":
        return {"window_seconds": config.get("max_length", 1024) * _SECONDS_PER_FRAME}
    return {}


def _settings(checkpoint: Checkpoint, name: str) -> dict[str, Any]:
    """Empty where the checkpoint has no such file. Loading it reports a damaged one."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    with suppress(OSError, ValueError, EntryNotFoundError):
        file: Any = Path(checkpoint.location) / name
        if not checkpoint.is_local:
            where = {"repo_id": checkpoint.location, "revision": checkpoint.revision}
            file = try_to_load_from_cache(filename=name, **where)
            file = file or hf_hub_download(checkpoint.location, name, revision=checkpoint.revision)
        if isinstance(file, str | Path):
            return json.loads(Path(file).read_bytes())
    return {}
