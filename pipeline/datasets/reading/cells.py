"""A table's cells as text, held so that a log of millions of rows stays small."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.messages.errors import UserError

BLOCK_ROWS = 20_000
MAX_COLUMNS = 2_000
_SAMPLE_ROWS = 5_000
_RUNS = 10


class Cells:
    """Without outer spaces and empty rows. A column is unpacked only when it is asked for."""

    def __init__(self, written: pd.DataFrame) -> None:
        self._columns = [_chunks(column) for _, column in written.items()]
        self.index = written.index
        is_filled = np.zeros(len(written), bool)
        for place in range(len(self._columns)):
            if not is_filled.all():
                is_filled |= self.where(place, lambda cells: cells != "").to_numpy()
        if not is_filled.all():
            self._columns = [column.filter(is_filled) for column in self._columns]
            self.index = written.index[is_filled]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, place: int) -> pd.Series:
        text = _text(self._columns[place])
        if not pa.types.is_dictionary(self._columns[place].type):
            self._columns[place] = text  # It is hardly larger, and need not be held twice.
        return pd.Series(pd.array(text, "str"), self.index, name=place)

    def where(self, place: int, test: Callable[[pd.Series], pd.Series]) -> pd.Series:
        """The test of each cell, without unpacking the whole column."""

        def passes(chunk: pa.Array) -> np.ndarray:
            if pa.types.is_dictionary(chunk.type):
                return passes(chunk.dictionary)[chunk.indices.to_numpy()]
            return test(pd.Series(pd.array(_text(pa.chunked_array([chunk])), "str"))).to_numpy()

        found = [passes(chunk) for chunk in self._columns[place].chunks]
        return pd.Series(np.concatenate([np.zeros(0, bool), *found]), self.index)

    def at(self, place: int, positions: np.ndarray) -> pd.Series:
        is_wanted = np.zeros(len(self), bool)
        is_wanted[positions] = True
        wanted = _text(self._columns[place].filter(is_wanted))
        cells = wanted.take(np.searchsorted(np.flatnonzero(is_wanted), positions))
        return pd.Series(pd.array(cells, "str"), self.index[positions], name=place)

    def forget(self, places: Iterable[int]) -> None:
        """Frees columns that have been read for good. Their sample stays."""
        for place in places:
            self._columns[place] = self._columns[place][:0]
        pa.default_memory_pool().release_unused()

    def last_row(self) -> pd.Series:
        return pd.Series([_text(column[-1:])[0].as_py() for column in self._columns], dtype="str")

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Runs of rows from all over the table, because a log may be sorted by anything."""
        length = _SAMPLE_ROWS // _RUNS
        starts = np.linspace(0, len(self) - length, _RUNS).astype(int)
        runs = [slice(x, x + length) for x in starts] if len(self) > _SAMPLE_ROWS else [slice(None)]
        index = self.index[runs[0]].append([self.index[run] for run in runs[1:]])
        columns = {
            place: pd.concat([pd.Series(pd.array(_text(column[run]), "str")) for run in runs]).array
            for place, column in enumerate(self._columns)
        }
        return pd.DataFrame(columns, index)


def require_few_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise UserError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. A log needs a row "
            "for each event, and vectors belong in a file of their own."
        )


def packed(
    blocks: Iterable[list[list[str]]], header: Sequence[str], first_row: int, name: str
) -> pd.DataFrame:
    """A column whose cells repeat in the first block holds each only once."""
    width = len(header)
    require_few_columns(width, name)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    repeats: list[bool] = []
    row = first_row
    for rows in blocks:
        if set(map(len, rows)) != {width}:
            rows = [_fitted(cells, width, f"{name}, row {n}") for n, cells in enumerate(rows, row)]
        flat = pa.array(rows, pa.list_(pa.string())).values
        columns = [flat.take(np.arange(place, len(flat), width)) for place in range(width)]
        repeats = repeats or [2 * len(column.unique()) < len(column) for column in columns]
        for own, column, does_repeat in zip(chunks, columns, repeats, strict=True):
            own.append(column.dictionary_encode() if does_repeat else column)
        row += len(rows)
    whole = [pa.chunked_array(own or [pa.array([], pa.string())]) for own in chunks]
    table = pa.table(whole, names=[*map(str, range(width))]).to_pandas(types_mapper=pd.ArrowDtype)
    return table.set_axis(header, axis=1).set_axis(pd.RangeIndex(first_row, first_row + len(table)))


def _fitted(cells: list[str], width: int, place: str) -> list[str]:
    if any(cell.strip() for cell in cells[width:]):
        raise UserError(
            f"{place}: {len(cells)} cells under {width} column names. "
            "Put text that holds the separator in double quotation marks."
        )
    return [*cells[:width], *[""] * (width - len(cells))]


def _chunks(column: pd.Series) -> pa.ChunkedArray:
    is_arrow = isinstance(column.dtype, pd.ArrowDtype)
    cells = pa.array(column if is_arrow else column.astype("str").fillna(""))
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    def text(chunk: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(chunk.type):
            return text(chunk.dictionary).take(chunk.indices)
        return pc.utf8_trim_whitespace(chunk.cast(pa.large_string()))

    return pa.chunked_array([text(chunk) for chunk in column.chunks], pa.large_string())
