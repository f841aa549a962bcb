"""Trees of dataclasses, arrays and plain values, saved without pickle."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from scipy import sparse

from pipeline.errors import UserError
from pipeline.store.files import atomic

FORMAT_VERSION = 1


def save_tree(path: Path, kind: str, tree: Any) -> None:
    """One safetensors file. Its metadata holds the tree as JSON, with arrays by number."""
    arrays: dict[str, np.ndarray] = {}

    def array(values: np.ndarray) -> str:
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(values)
        return name

    def encode(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return {"tensor": array(value.cpu().numpy())}
        if isinstance(value, sparse.csr_array):
            parts = (value.data, value.indices, value.indptr)
            return {"csr": [array(part) for part in parts], "shape": [*map(int, value.shape)]}
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"class": type(value).__name__, **encode(fields)}
        if isinstance(value, dict):
            return {"fields": {key: encode(part) for key, part in value.items()}}
        return [encode(part) for part in value] if isinstance(value, list) else value

    content = json.dumps({"format": kind, "format_version": FORMAT_VERSION, "tree": encode(tree)})
    with atomic(path) as temporary:
        temporary.touch()
        usual = temporary.stat().st_mode  # safetensors would leave it to its owner alone.
        try:
            save_file(arrays, temporary, {"content": content})
        except SafetensorError as error:
            raise UserError(f"{path} cannot be written: {error}. Is the disk full?") from None
        temporary.chmod(usual)


def load_tree(path: Path, kind: str, classes: Iterable[type]) -> Any:
    """Only the given dataclasses can be made."""
    allowed = {cls.__name__: cls for cls in classes}

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(part) for part in value]
        if not isinstance(value, dict):
            return value
        if "tensor" in value:
            return torch.from_numpy(file.get_tensor(value["tensor"]))
        if "csr" in value:
            matrix = sparse.csr_array(tuple(map(file.get_tensor, value["csr"])), value["shape"])
            matrix.check_format()
            return matrix
        fields = {key: decode(part) for key, part in value["fields"].items()}
        return allowed[value["class"]](**fields) if "class" in value else fields

    try:
        with safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {})["content"])
            if content["format"] != kind:
                raise ValueError(f"it holds a {content['format']}")
            if content["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {content['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade multimodal-rec-eval."
                )
            return decode(content["tree"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a saved {kind}, or is damaged: {error}") from None
