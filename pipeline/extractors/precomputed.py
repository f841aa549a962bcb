"""Features that another tool made: a feature store, a matrix, or one .npy file per item."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from more_itertools import chunked

from pipeline.datasets.ids import canonical_id, checked_ids
from pipeline.datasets.reading.nesting import frame_text
from pipeline.messages.errors import UserError
from pipeline.store.features import CHUNK_ITEMS, Chunk
from pipeline.store.tables import read_metadata


def precomputed(path: Path, wanted: pd.Index, row_ids: pd.Index) -> Iterator[Chunk]:
    """Those of the wanted items that the file has. `row_ids` names the rows of a bare matrix."""
    if path.is_dir():
        chunks = _folder(path, wanted)
    elif path.suffix.lower() == ".npy":
        chunks = matrix_rows(_numbers(path), row_ids, str(path))
    elif path.suffix.lower() in (".parquet", ".pq"):
        chunks = _store(path)
    else:
        raise UserError(
            f"{path} must be a .parquet store, a .npy matrix or a folder of .npy files."
        )
    return checked(chunks, wanted, str(path))


def checked(chunks: Iterable[Chunk], wanted: pd.Index, name: str) -> Iterator[Chunk]:
    """The wanted items' vectors, as finite float32."""
    for ids, vectors in chunks:
        if (kept := wanted.get_indexer(pd.Index(ids)) >= 0).any():
            with np.errstate(over="ignore"):
                values = np.asarray(vectors[kept], np.float32)
            ids = pd.Index(ids)[kept].tolist()
            if not (finite := np.isfinite(values).all(1)).all():
                raise UserError(
                    f"{name}: item {ids[finite.argmin()]!r} has a value that is not finite. "
                    "Compute its features again."
                )
            yield ids, values


def _numbers(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, OSError) as error:
        raise UserError(
            f"{path} is not an array of numbers ({error}). Save it with numpy.save, as floats."
        ) from None
    if array.dtype.kind not in "fiub" or not array.size:
        raise UserError(f"{path} holds no numbers. Save it with numpy.save, as floats.")
    return array


def matrix_rows(matrix: np.ndarray, row_ids: pd.Index, name: str) -> Iterator[Chunk]:
    if matrix.ndim != 2 or len(matrix) != len(row_ids):
        raise UserError(
            f"{name} has the shape {matrix.shape}, but it needs one row for each of "
            f"{len(row_ids):,} items: in the order of the items table or, without one, for "
            "item ids that count from 0. To match by id, give a table with item_id and embedding."
        )
    for start in range(0, len(matrix), CHUNK_ITEMS):
        part = slice(start, start + CHUNK_ITEMS)
        yield row_ids[part].tolist(), matrix[part]


def _folder(path: Path, wanted: pd.Index) -> Iterator[Chunk]:
    files = {canonical_id(file.stem): file for file in path.glob("*.npy")}
    width = 0
    for ids in chunked((item for item in wanted if item in files), CHUNK_ITEMS):
        vectors = [np.array(_numbers(files[item])).ravel() for item in ids]
        width = width or len(vectors[0])
        for item, vector in zip(ids, vectors, strict=True):
            if len(vector) != width:
                raise UserError(
                    f"{files[item]} has {len(vector)} values, and the files before it {width}. "
                    "Keep one extractor's files in a folder."
                )
        yield ids, np.stack(vectors)


def _store(path: Path) -> Iterator[Chunk]:
    try:
        with pq.ParquetFile(path) as file:
            read_metadata(path)
            cells = frame_text(file.read(["item_id"]).to_pandas(ignore_metadata=True))
            ids = pd.Index(checked_ids(cells["item_id"], str(path)))
            if ids.has_duplicates:
                raise UserError(f"{path} has item {ids[ids.duplicated()][0]!r} twice. Keep one.")
            start = 0
            kind = None
            for batch in file.iter_batches(CHUNK_ITEMS, columns=["embedding"]):
                column = batch["embedding"]
                if column.null_count:
                    raise ValueError("an embedding is null")
                kind = kind or pa.list_(pa.float32(), pc.list_value_length(column)[0].as_py())
                values = column.cast(kind).flatten().to_numpy(zero_copy_only=False)
                yield ids[start : start + len(batch)].tolist(), values.reshape(len(batch), -1)
                start += len(batch)
    except (pa.ArrowException, KeyError, ValueError) as error:
        raise UserError(
            f"{path} is not a feature store ({error}). It needs the columns item_id and "
            "embedding, with lists of numbers that all have one length."
        ) from None
