"""Turn text cells into ratings and split labels."""

from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.messages.errors import UserError

ABSENT = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
PARTS = ("train", "validation", "test")
_SLICE_ROWS = 250_000
_SPLIT_LABELS = {
    **dict.fromkeys(["train", "training", "0"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "1"], "validation"),
    **dict.fromkeys(["test", "testing", "2"], "test"),
}


def refuse(faulty: pd.Series, cells: pd.Series, table: str, cause: str) -> None:
    """Stop at the first faulty cell, if there is one."""
    if faulty.any():
        row = faulty.idxmax()
        more = f" {faulty.sum() - 1:,} more rows have this fault." if faulty.sum() > 1 else ""
        raise UserError(f"{table}, row {row}: {cells.name} {cells[row][:60]!r} {cause}{more}")


def per_value(cells: pd.Series, function: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`function(cells)`, worked out once for each distinct cell."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    results = function(pd.Series(distinct, name=cells.name))
    return pd.Series(results.array.take(codes), cells.index, name=cells.name)


def in_slices(cells: pd.Series, function: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`function(cells)`, with the working copies of only some rows at a time."""
    starts = range(0, max(1, len(cells)), _SLICE_ROWS)
    return pd.concat([function(cells.iloc[x : x + _SLICE_ROWS]) for x in starts]).set_axis(
        cells.index
    )


def is_among(cells: pd.Series, others: pd.Series) -> pd.Series:
    """As `isin`, which walks through its argument in Python."""
    text, wanted = (pa.array(x.astype("str")) for x in (cells, pd.Series(others.unique())))
    found = pc.is_in(text, value_set=wanted)
    return pd.Series(found.to_numpy(zero_copy_only=False), cells.index)


def numbers(cells: pd.Series) -> pd.Series:
    """With a decimal point or comma. Any other cell is missing."""
    is_number = cells.str.fullmatch(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([Ee][-+]?[0-9]+)?")
    text = cells.where(is_number).str.replace(",", ".")
    return text.astype("float64[pyarrow]").astype(float)


def ratings(cells: pd.Series, table: str) -> pd.Series:
    found = per_value(cells, numbers)
    is_absent = per_value(cells, lambda distinct: distinct.str.lower().isin(ABSENT))
    unreadable = ~(found.abs() < float("inf")) & ~is_absent
    refuse(unreadable, cells, table, "is not a number. Mend it or leave it empty.")
    return found


def split_labels(cells: pd.Series, table: str) -> pd.Series:
    labels = per_value(cells, lambda distinct: distinct.str.lower().map(_SPLIT_LABELS))
    refuse(labels.isna(), cells, table, "must be train, validation or test.")
    return labels.astype("str")
