"""Feature stores: one Parquet file with an `item_id` and an `embedding` per row."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.messages.errors import UserError
from pipeline.store.files import atomic
from pipeline.store.tables import read_metadata, stamped

Matrix = NDArray[np.float32]
Chunk = tuple[Sequence[str], Matrix]
CHUNK_ITEMS = 512


def write_features(
    path: Path, chunks: Iterable[Chunk], metadata: dict[str, Any], key: str = "item_id"
) -> None:
    """Stream (ids, vectors) chunks to disk. No chunk at all gives an empty store."""

    def schema(width: int) -> pa.Schema:
        fields = {key: pa.string(), "embedding": pa.list_(pa.float32(), width)}
        return stamped(pa.schema(fields), "features", **metadata)

    with atomic(path) as temporary, ExitStack() as stack:
        writer = None
        for ids, vectors in chunks:
            if writer is None:
                writer = pq.ParquetWriter(temporary, schema(vectors.shape[1]), use_dictionary=False)
                stack.enter_context(writer)
            embeddings = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            writer.write_table(pa.table([list(ids), embeddings], schema=writer.schema))
        if writer is None:
            pq.write_table(schema(1).empty_table(), temporary)


@dataclass(frozen=True)
class FeatureStore:
    path: Path

    @property
    def metadata(self) -> dict[str, str]:
        return read_metadata(self.path)

    @property
    def ids(self) -> pd.Index:
        read_metadata(self.path)
        return pd.Index(pq.read_table(self.path, columns=["item_id"]).column(0).to_pandas())

    def vectors(self, ids: pd.Index) -> Matrix:
        """The rows of the given items, in that order."""
        stored = self.ids
        absent = ids.difference(stored)
        if len(absent):
            raise UserError(
                f"{self.path} has no features for {len(absent):,} items, such as {absent[0]!r}. "
                "Make it again: dvc repro"
            )
        with pq.ParquetFile(self.path) as file:
            width = file.schema_arrow.field("embedding").type.list_size
            matrix = np.empty((len(ids), width), np.float32)
            places = ids.get_indexer(stored)
            start = 0
            for group in range(file.num_row_groups):
                column = file.read_row_group(group, ["embedding"]).column(0).combine_chunks()
                vectors = column.flatten().to_numpy().reshape(-1, width)
                wanted = places[start : start + len(vectors)]
                matrix[wanted[wanted >= 0]] = vectors[wanted >= 0]
                start += len(vectors)
        return matrix
