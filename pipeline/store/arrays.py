"""Trees of objects, arrays, tables and plain values, saved without pickle.

A file is in the safetensors format. The tree is JSON that names its arrays by number. In version 1
it lies in the header, which ends at 100 MB. Later it is an array itself, as each table is.
Version 3 names a module only for a plug-in's class, and a model in it holds its recipe.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import torch
from safetensors import SafetensorError
from scipy import sparse

from pipeline.messages.errors import UserError
from pipeline.store.files import atomic
from pipeline.store.savable import Savable, descendants, name_in_file, plugin_module

__all__ = ["FORMAT_VERSION", "Savable", "load_tree", "save_tree"]

FORMAT_VERSION = 3
_BEFORE_CHECKSUM = rb"sha256\": \""
_BLANK = b"0" * 64
_FEW_VALUES = 1000
_DAMAGE = (OSError, SafetensorError, pa.ArrowException, AttributeError, LookupError, TypeError)


def save_tree(path: Path, kind: str, tree: Any) -> None:
    writer = _Writer(kind)
    text = json.dumps(writer.encode(tree))
    arrays = writer.arrays | {"tree": np.frombuffer(text.encode(), np.uint8)}
    # Two keys say that there is a checksum, so that one damaged byte cannot hide it.
    about = {
        "sha256": _BLANK.decode(),
        "has_checksum": True,
        "format": kind,
        "format_version": FORMAT_VERSION,
    }
    content = safetensors.numpy.save(arrays, {"content": json.dumps(about)})
    place, checksum = _checksum(content)
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.seek(place)
        file.write(checksum.encode())


def load_tree(path: Path, kind: str, prepare: Callable[[Any], None]) -> Any:
    """Only classes that are already imported can be made, and none is called.

    If one is missing, `prepare` is shown the tree's top fields, and may import it.
    """
    try:
        tree, arrays = _read(path, kind)
        return _Reader(path, arrays, lambda: prepare(tree["fields"])).decode(tree)
    except (*_DAMAGE, ValueError) as error:
        raise UserError(f"{path} is not a saved {kind}, or is damaged: {error}") from None


def _read(path: Path, kind: str) -> tuple[Any, dict[str, np.ndarray]]:
    # A mapped file would end the process if somebody copied another over it.
    content = path.read_bytes()
    arrays = safetensors.numpy.load(content)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    about = json.loads(header["__metadata__"]["content"])
    has_checksum = "sha256" in about or "has_checksum" in about
    if has_checksum and about.get("sha256") != _checksum(content)[1]:
        raise ValueError("its bytes do not match its checksum. Copy or save it again")
    if about["format"] != kind:
        raise ValueError(f"it holds a {about['format']}")
    if about["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {about['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade multimodal-rec-eval."
        )
    if about["format_version"] == 1:
        return about["tree"], arrays
    tree = json.loads(arrays.pop("tree").tobytes())
    return tree, {name: _widened(name, values) for name, values in arrays.items()}


def _narrowed(values: np.ndarray) -> tuple[str, np.ndarray]:
    """In 16 bits where that loses nothing, with an ending for the name that says so."""
    if values.size < _FEW_VALUES:
        return "", values
    if values.dtype == np.float32 and not (values.view(np.uint32) & 0xFFFF).any():
        return " float32", (values.view(np.uint32) >> 16).astype(np.uint16)
    if values.dtype in (np.int32, np.int64) and values.min() >= 0 and values.max() < 1 << 16:
        return f" {values.dtype}", values.astype(np.uint16)
    return "", values


def _widened(name: str, values: np.ndarray) -> np.ndarray:
    match name.partition(" ")[2]:
        case "float32":
            return (values.astype(np.uint32) << 16).view(np.float32)
        case "int32" | "int64" as kind:
            return values.astype(kind)
    return values


class _Writer:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._names: dict[str, tuple[str, np.ndarray]] = {}
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, torch.Tensor):
            return {"tensor": self._array(value.numpy(force=True))}
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
            return {"array": self._array(value)}
        if sparse.issparse(value):
            value = sparse.csr_array(value)
            parts = (value.data, value.indices, value.indptr)
            return {"csr": [*map(self._array, parts)], "shape": [*map(int, value.shape)]}
        if isinstance(value, pd.DataFrame):
            return {"table": self._table(value)}
        if isinstance(value, pd.RangeIndex):
            return {"range": len(value)}
        if isinstance(value, pd.Index):
            return {"ids": self._table(pd.DataFrame({"id": value.astype("str")}))}
        if isinstance(value, Savable):
            keys = [x.name for x in fields(value)] if is_dataclass(value) else vars(value)
            return _label(type(value)) | self.encode({key: getattr(value, key) for key in keys})
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"fields": {key: self.encode(part) for key, part in value.items()}}
        if isinstance(value, list | tuple):
            return [self.encode(part) for part in value]
        raise UserError(
            f"A {self._kind} that holds a {type(value).__name__} cannot be saved. Keep only "
            "tensors, arrays of numbers, plain values, lists, and dicts with text keys."
        )

    def _array(self, values: np.ndarray) -> str:
        """Experts may share one. Holding on to it keeps its address from being used again."""
        address = repr(values.__array_interface__)
        if address not in self._names:
            ending, stored = _narrowed(np.asarray(values, order="C"))
            name = f"{len(self._names)}{ending}"
            self._names[address] = name, values
            self.arrays[name] = stored
        return self._names[address][0]

    def _table(self, frame: pd.DataFrame) -> str:
        """As Parquet, without its index."""
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        stream = pa.BufferOutputStream()
        pq.write_table(table, stream, compression="zstd")
        return self._array(np.frombuffer(stream.getvalue(), np.uint8))


class _Reader:
    def __init__(
        self, path: Path, arrays: dict[str, np.ndarray], prepare: Callable[[], None]
    ) -> None:
        self._path = path
        self._arrays = arrays
        self._prepare = prepare

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(part) for part in value]
            case {"tensor": name}:
                return torch.from_numpy(self._arrays[name])
            case {"array": name}:
                return self._arrays[name]
            case {"csr": names, "shape": shape}:
                matrix = sparse.csr_array(tuple(self._arrays[name] for name in names), shape)
                matrix.check_format()
                return matrix
            case {"table": name}:
                return self._table(name)
            case {"range": size}:
                return pd.RangeIndex(size)
            case {"ids": name}:
                return pd.Index(self._table(name)["id"], dtype="str").rename(None)
            case {"class": name}:
                made = object.__new__(self._class(name, plugin_module(value.get("module"))))
                for key, part in value["fields"].items():
                    object.__setattr__(made, key, self.decode(part))
                return made
            case dict():
                return {key: self.decode(part) for key, part in value["fields"].items()}
        return value

    def _table(self, name: str) -> pd.DataFrame:
        file = pq.ParquetFile(pa.BufferReader(self._arrays[name].tobytes()))
        return file.read().to_pandas(ignore_metadata=True)

    def _class(self, name: str, module: str | None) -> type[Savable]:
        """`module` is a plug-in's, or None for a class of ours."""
        if module not in _classes_by_module(name):
            self._prepare()
        found = _classes_by_module(name)
        if module in found:
            return found[module]
        # A plug-in may have moved, and the oldest files name no module. Ours never stands in.
        for other_module, kind in found.items():
            if other_module is not None:
                return kind
        raise UserError(
            f"{self._path} needs the class {name}, and a saved file never imports code. Load "
            "it from the project that defines that class, or import its module first."
        )


def _label(kind: type[Savable]) -> dict[str, str]:
    label = {"class": name_in_file(kind)}
    if module := plugin_module(kind.__module__):
        label["module"] = module
    return label


def _classes_by_module(name: str) -> dict[str | None, type[Savable]]:
    """Where a notebook has defined one again, the latest counts."""
    return {plugin_module(x.__module__): x for x in descendants() if name_in_file(x) == name}


def _checksum(content: bytes) -> tuple[int, str]:
    """Where it stands, and the SHA-256 of the file with zeros in that place."""
    place = content.index(_BEFORE_CHECKSUM, 0, 200) + len(_BEFORE_CHECKSUM)
    checksum = hashlib.sha256(content[:place] + _BLANK)
    checksum.update(memoryview(content)[place + len(_BLANK) :])
    return place, checksum.hexdigest()
