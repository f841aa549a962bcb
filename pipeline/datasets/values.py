"""Turn text cells into ratings and split labels."""

import pandas as pd

from pipeline.errors import UserError

ABSENT = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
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


def ratings(cells: pd.Series, table: str) -> pd.Series:
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    unreadable = ~(numbers.abs() < float("inf")) & ~cells.str.lower().isin(ABSENT)
    refuse(unreadable, cells, table, "is not a number. Mend it or leave it empty.")
    return numbers


def split_labels(cells: pd.Series, table: str) -> pd.Series:
    labels = cells.str.lower().map(_SPLIT_LABELS)
    refuse(labels.isna(), cells, table, "must be train, validation or test.")
    return labels.astype("str")
