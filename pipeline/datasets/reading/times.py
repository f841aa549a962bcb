"""Times, from one column or two, as Unix seconds with their fractions."""

import warnings

import pandas as pd

from pipeline.datasets.values import ABSENT, refuse

# As seconds, larger numbers would lie past the year 5000, so they are a finer unit.
_MAX_SECONDS = 10**11
_DAY, _EXCEL_DAYS_TO_1970 = 86_400, 25_569
_CLOCK = r"\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?\s*([AaPp]\.?[Mm]\.?)?\s*(Z|UTC|[+-]\d\d:?\d\d)?"
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_REMEDY = "Mend it, or set dataset.date_format, such as '%d/%m/%Y'."


def is_time_of_day(cells: pd.Series) -> bool:
    """As 09:30, as 0930, or as a spreadsheet's fraction of a day."""
    present = _present(cells)
    return len(present) > 0 and present.str.fullmatch(rf"{_CLOCK}|\d{{1,6}}|0[.,]\d+").mean() > 0.5


def timestamps(
    cells: pd.Series, table: str, date_format: str | None, clock: pd.Series | None = None
) -> pd.Series:
    """Whole numbers, unless some time has a fraction."""
    if clock is not None and date_format and ("%H" in date_format or "%I" in date_format):
        cells, clock = (cells + " " + clock).str.strip().rename(cells.name), None
    seconds = _seconds(_present(cells), table, date_format)
    if clock is not None:
        if seconds.between(20_000, 80_000).all():
            seconds = (seconds - _EXCEL_DAYS_TO_1970) * _DAY
        seconds += _since_midnight(_present(clock), table).reindex(seconds.index, fill_value=0)
    return seconds.astype("Float64" if (seconds % 1).any() else "Int64").reindex(cells.index)


def _present(cells: pd.Series) -> pd.Series:
    return cells[~cells.str.lower().isin(ABSENT)]


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)


def _seconds(cells: pd.Series, table: str, date_format: str | None) -> pd.Series:
    seconds, date_format = _numbers(cells), date_format or _compact_format(cells, table)
    if date_format or seconds.isna().all():
        alone = "has no date. Name both columns in dataset.columns, as in {timestamp: [Day, Hour]}."
        refuse(cells.str.fullmatch(_CLOCK) & cells.str.contains(":"), cells, table, alone)
        seconds = _since_1970(_dates(cells, table, date_format))
    refuse(~(seconds.abs() < 1e20), cells, table, f"is not a time like the others. {_REMEDY}")
    while (finer := seconds.abs() >= _MAX_SECONDS).any():
        seconds = seconds.mask(finer, seconds / 1000)
    return seconds


def _compact_format(cells: pd.Series, table: str) -> str | None:
    """As Unix seconds, 20241220 would lie in 1970."""
    if cells.empty or not cells.head(1).str.fullmatch(r"\d{7,14}").all():
        return None
    form = _COMPACT.get(len(cells.iloc[0]))
    if form and cells.str.fullmatch(r"(19|20)\d\d(0\d|1[012])[0-3]\d(\d{4}|\d{6})?").all():
        return form
    if (ends_in_year := cells.str.fullmatch(r"[0-3]?\d[0-3]\d(19|20)\d\d")).all():
        cause = "could start with the day or the month. Set dataset.date_format, such as '%d%m%Y'."
        refuse(ends_in_year, cells, table, cause)
    return None


def _since_1970(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds()


def _since_midnight(cells: pd.Series, table: str) -> pd.Series:
    if cells.str.fullmatch(r"0([.,]\d+)?").all():
        return (_numbers(cells) * _DAY).round(3)
    text = cells.str.replace(r"^(\d\d?)\.(\d\d)\b\.?", r"\1:\2:", regex=True).str.rstrip(":")
    if cells.str.isdecimal().all():
        digits = max(2, cells.str.len().max() + cells.str.len().max() % 2)
        text = cells.str.zfill(digits).str.pad(6, "right", "0")
    times = pd.to_datetime("1970-01-01 " + text, format="mixed", utc=True, errors="coerce")
    refuse(times.isna(), cells, table, "is not a time of day. Mend it or leave it empty.")
    return _since_1970(times)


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
