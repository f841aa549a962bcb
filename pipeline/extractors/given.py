"""Features that a program hands over: a table or a matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pipeline.datasets.columns import ITEMS
from pipeline.datasets.ids import checked_ids
from pipeline.datasets.reading.frames import as_frame
from pipeline.datasets.reading.nesting import frame_text
from pipeline.extractors.precomputed import matrix_rows
from pipeline.messages.errors import UserError
from pipeline.store.features import Chunk


def given_vectors(given: Any, row_ids: pd.Index, name: str) -> Iterator[Chunk]:
    """A table has its ids in a column or in its index. `row_ids` names a bare matrix's rows."""
    if sparse.issparse(given):
        given = given.toarray()
    if hasattr(given, "__dlpack__") or isinstance(given, list):
        matrix = given.detach().cpu() if hasattr(given, "detach") else given
        return matrix_rows(_numbers(matrix, name), row_ids, name)
    frame = given.to_frame() if isinstance(given, pd.Series) else as_frame(given, name)
    place = next(iter(ITEMS.ranks("item_id", [str(x) for x in frame.columns])), None)
    ids = frame.index.to_frame() if place is None else frame.iloc[:, [place]]
    values = frame if place is None else frame.drop(columns=frame.columns[place])
    if "embedding" in values:
        values = values[["embedding"]]
    is_nested = values.shape[1] == 1 and not pd.api.types.is_numeric_dtype(values.iloc[:, 0])
    matrix = _numbers(values.iloc[:, 0].tolist() if is_nested else values, name)
    names = checked_ids(frame_text(ids).iloc[:, 0].str.strip().rename("item_id"), name)
    if names.duplicated().any():
        raise UserError(f"{name} has item {names[names.duplicated()].iloc[0]!r} twice. Keep one.")
    return iter([(names.tolist(), matrix)])


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            matrix = np.asarray(values, np.float32)
    except (TypeError, ValueError):
        matrix = np.empty(0, np.float32)
    if matrix.ndim != 2 or not matrix.size:
        raise UserError(
            f"{name} must hold one vector of numbers for each item, all of one length: as columns, "
            "or as lists in a column `embedding`. Ids go in `item_id` or in the index."
        )
    return matrix
