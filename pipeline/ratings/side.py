"""Side features as the study has them: numbers and dates as numbers, categories one-hot."""

from typing import get_args

import numpy as np
import pandas as pd

from pipeline.datasets.options import Role

MOST_CATEGORIES = 100
MISSING = -1.0
_NEVER = set(get_args(Role))
_DATE = r"\d{4}-\d\d-\d\d.*|\d\d?-[A-Za-z]{3}-\d{4}"


def encode(cells: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column that is no free text, a matrix with one row for each of the table's."""
    columns = {name: _column(cells[name].fillna("")) for name in cells if name not in _NEVER}
    return {str(name): matrix for name, matrix in columns.items() if matrix is not None}


def id_numbers(ids: pd.Index) -> np.ndarray:
    """The ids themselves if they are distinct numbers, and else their places in sorted order."""
    if ids.str.fullmatch(r"0|[1-9][0-9]{0,14}").all():
        return ids.astype(float).to_numpy()
    return ids.argsort().argsort().astype(float)


def _column(cells: pd.Series) -> np.ndarray | None:
    present = cells[cells != ""]
    if present.empty:
        return None
    numbers = pd.to_numeric(present, errors="coerce").astype(float)
    if present.str.fullmatch(_DATE).all():
        dates = pd.to_datetime(present, format="mixed", utc=True, errors="coerce")
        numbers = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().fillna(MISSING)
    if np.isfinite(numbers).all():
        return numbers.reindex(cells.index, fill_value=MISSING).to_numpy()[:, None]
    distinct = present.drop_duplicates()
    categories = distinct.str.split("|").explode().nunique()
    if categories > MOST_CATEGORIES or len(distinct) == len(present):
        return None
    return cells.str.get_dummies("|").to_numpy(float)
