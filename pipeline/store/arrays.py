"""Trees of objects, arrays and plain values, saved without pickle."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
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
_BEFORE_CHECKSUM, _BLANK = rb"sha256\": \"", b"0" * 64


class Savable:
    """Only its subclasses are saved, and only they can be made from a file."""


def save_tree(path: Path, kind: str, tree: Any) -> None:
    """One safetensors file. Its metadata holds the tree as JSON, with arrays by number."""
    arrays: dict[str, np.ndarray] = {}
    names: dict[str, tuple[str, np.ndarray]] = {}

    def array(values: np.ndarray) -> str:
        """Experts may share one."""
        place = repr(values.__array_interface__)
        name = names.setdefault(place, (str(len(names)), values))[0]
        arrays[name] = np.asarray(values, order="C")
        return name

    def encode(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return {"tensor": array(value.numpy(force=True))}
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
            return {"array": array(value)}
        if sparse.issparse(value):
            value = sparse.csr_array(value)
            parts = (value.data, value.indices, value.indptr)
            return {"csr": [array(part) for part in parts], "shape": [*map(int, value.shape)]}
        if isinstance(value, Savable):
            keys = [x.name for x in fields(value)] if is_dataclass(value) else vars(value)
            label = {"class": type(value).__name__, "module": type(value).__module__}
            return label | encode({key: getattr(value, key) for key in keys})
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"fields": {key: encode(part) for key, part in value.items()}}
        if isinstance(value, list | tuple):
            return [encode(part) for part in value]
        if isinstance(value, np.generic | str | int | float | None):
            return value.item() if isinstance(value, np.generic) else value
        raise UserError(
            f"A {kind} that holds a {type(value).__name__} cannot be saved. Keep only tensors, "
            "arrays of numbers, plain values, lists, and dicts with text keys."
        )

    # Two keys say that there is a checksum, so that one damaged byte cannot hide it.
    about = {"sha256": _BLANK.decode(), "has_checksum": True, "format": kind}
    content = json.dumps(about | {"format_version": FORMAT_VERSION, "tree": encode(tree)})
    with atomic(path) as temporary:
        temporary.touch()
        usual = temporary.stat().st_mode  # safetensors would leave it to its owner alone.
        try:
            save_file(arrays, temporary, {"content": content})
        except SafetensorError as error:
            raise UserError(f"{path} cannot be written: {error}. Is the disk full?") from None
        temporary.chmod(usual)
        place, checksum = _checksum(temporary)
        with temporary.open("r+b") as file:
            file.seek(place)
            file.write(checksum.encode())


def load_tree(path: Path, kind: str, prepare: Callable[[Any], None]) -> Any:
    """Only classes that are already imported can be made, and none is called.

    If one is missing, `prepare` is shown the tree's top fields, and may import it.
    """

    def empty(name: str, module: str | None) -> Any:
        if not any(x.__name__ == name and x.__module__ == module for x in _family(Savable)):
            prepare(content["tree"]["fields"])
        if not (found := [x for x in _family(Savable) if x.__name__ == name]):
            raise UserError(
                f"{path} needs the class {name}, and a saved file never imports code. Load it "
                "from the project that defines that class, or import its module first."
            )
        # A notebook may have defined it again. Files that name no module hold the first.
        return object.__new__(([x for x in found if x.__module__ == module] or found[:1])[-1])

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(part) for part in value]
        if not isinstance(value, dict):
            return value
        if "tensor" in value:
            return torch.from_numpy(file.get_tensor(value["tensor"]))
        if "array" in value:
            return file.get_tensor(value["array"])
        if "csr" in value:
            matrix = sparse.csr_array(tuple(map(file.get_tensor, value["csr"])), value["shape"])
            matrix.check_format()
            return matrix
        parts = {key: decode(part) for key, part in value["fields"].items()}
        if "class" not in value:
            return parts
        made = empty(value["class"], value.get("module"))
        for key, part in parts.items():
            object.__setattr__(made, key, part)
        return made

    try:
        with safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {})["content"])
            has_checksum = "sha256" in content or "has_checksum" in content
            if has_checksum and content.get("sha256") != _checksum(path)[1]:
                raise ValueError("its bytes do not match its checksum. Copy or save it again")
            if content["format"] != kind:
                raise ValueError(f"it holds a {content['format']}")
            if content["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {content['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade multimodal-rec-eval."
                )
            return decode(content["tree"])
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a saved {kind}, or is damaged: {error}") from None


def _checksum(path: Path) -> tuple[int, str]:
    """Where it stands, and the SHA-256 of the file with zeros in that place."""
    with path.open("rb") as file:
        start = file.read(200)
        place = start.index(_BEFORE_CHECKSUM) + len(_BEFORE_CHECKSUM)
        head = hashlib.sha256(start[:place] + _BLANK + start[place + len(_BLANK) :])
        return place, hashlib.file_digest(file, lambda: head).hexdigest()


def _family(base: type[Any]) -> Iterator[type]:
    for child in base.__subclasses__():
        yield child
        yield from _family(child)
