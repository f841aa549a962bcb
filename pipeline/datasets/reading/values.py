"""Turn text cells into ratings, times and split labels."""

import warnings

import pandas as pd

from pipeline.errors import UserError

_ABSENT = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
_SPLIT_LABELS = {
    **dict.fromkeys(["train", "training", "0"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "1"], "validation"),
    **dict.fromkeys(["test", "testing", "2"], "test"),
}
# As seconds, larger numbers would lie past the year 5000, so they are a finer unit.
_MAX_SECONDS = 10**11


def refuse(faulty: pd.Series, cells: pd.Series, table: str, cause: str) -> None:
    """Stop at the first faulty cell, if there is one."""
    if faulty.any():
        row = faulty.idxmax()
        more = f" {faulty.sum() - 1:,} more rows have this fault." if faulty.sum() > 1 else ""
        raise UserError(f"{table}, row {row}: {cells.name} {cells[row][:60]!r} {cause}{more}")


def ratings(cells: pd.Series, table: str) -> pd.Series:
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    unreadable = ~(numbers.abs() < float("inf")) & ~cells.str.lower().isin(_ABSENT)
    refuse(unreadable, cells, table, "is not a number. Mend it or leave it empty.")
    return numbers


def split_labels(cells: pd.Series, table: str) -> pd.Series:
    labels = cells.str.lower().map(_SPLIT_LABELS)
    refuse(labels.isna(), cells, table, "must be train, validation or test.")
    return labels.astype("str")


def timestamps(cells: pd.Series, table: str, date_format: str | None) -> pd.Series:
    """Unix seconds, from seconds, finer units or text."""
    present = cells[~cells.str.lower().isin(_ABSENT)]
    seconds = pd.to_numeric(present, errors="coerce").astype(float)
    if date_format or seconds.isna().all():
        dates = _dates(present, table, date_format)
        seconds = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    refuse(
        ~(seconds.abs() < 1e20),
        present,
        table,
        "is not a time like the others. Mend it, or set dataset.date_format, such as '%d/%m/%Y'.",
    )
    while (finer := seconds.abs() >= _MAX_SECONDS).any():
        seconds = seconds.mask(finer, seconds / 1000)
    return (seconds // 1).astype("Int64").reindex(cells.index)


def _dates(cells: pd.Series, table: str, date_format: str | None) -> pd.Series:
    def parsed(form: str | None, day_first: bool = False) -> pd.Series:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return pd.to_datetime(cells, format=form, dayfirst=day_first, utc=True, errors="coerce")

    if date_format or cells.str.match(r"\d{4}\D").all():
        return parsed(date_format or "mixed")
    month_first, day_first = parsed(None), parsed(None, day_first=True)
    if month_first.count() != day_first.count():
        return max(month_first, day_first, key=pd.Series.count)
    refuse(
        (month_first != day_first) & month_first.notna(),
        cells,
        table,
        "could start with the day or the month. Set dataset.date_format, such as '%d/%m/%Y'.",
    )
    return month_first
