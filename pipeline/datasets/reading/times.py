"""Times, from one column or two, as Unix seconds with their fractions."""

import re
import warnings

import pandas as pd
import pyarrow as pa

from pipeline.datasets.values import ABSENT, in_slices, numbers, per_value, refuse
from pipeline.messages.errors import UserError

# As seconds, larger numbers would lie past the year 5000, so they are a finer unit.
_MAX_SECONDS = 10**11
_DAY = 86_400
_EXCEL_DAYS_TO_1970 = 25_569
_CLOCK = r"\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?\s*([AaPp]\.?[Mm]\.?)?\s*(Z|UTC|[+-]\d\d:?\d\d)?"
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?"
# What databases write where there is no date.
_PLACEHOLDER = r"(9999|0000|0001)[-/.]|9999123\d$|\d\d?[-/.]\d\d?[-/.](9999|0000|0001)"
_REMEDY = "Mend it, or set dataset.date_format, such as '%d/%m/%Y'."


def is_time_of_day(cells: pd.Series) -> bool:
    """As 09:30, as 0930, or as a spreadsheet's fraction of a day."""
    present = _present(cells)
    return len(present) > 0 and present.str.fullmatch(rf"{_CLOCK}|\d{{1,6}}|0[.,]\d+").mean() > 0.5


def is_placeholder(cells: pd.Series) -> pd.Series:
    return cells.str.match(_PLACEHOLDER)


def is_day_first(cells: pd.Series) -> bool | None:
    """None if no date shows it, as 13/01/2024 does."""
    dates = cells[cells.str.match(_YEAR_LAST)]
    days_first = dates.str.match(r"(1[3-9]|[23]\d)").sum()
    days_second = dates.str.match(r"\d+\D+(1[3-9]|[23]\d)").sum()
    return None if days_first == days_second else bool(days_first > days_second)


def timestamps(
    cells: pd.Series,
    table: str,
    date_format: str | None,
    clock: pd.Series | None = None,
    day_first: bool | None = None,
    are_days: bool = False,
) -> pd.Series:
    """Whole numbers, unless some time has a fraction.

    `are_days` says that the column is called a date, so that 45352 is a spreadsheet's day.
    """
    if clock is not None and date_format and ("%H" in date_format or "%I" in date_format):
        cells = (cells + " " + clock).str.strip().rename(cells.name)
        clock = None
    seconds = _seconds(_present(cells), table, date_format, day_first)
    if (are_days or clock is not None) and seconds.between(20_000, 80_000).all():
        seconds = ((seconds - _EXCEL_DAYS_TO_1970) * _DAY).round(3)
    if clock is not None:
        seconds += _since_midnight(_present(clock), table).reindex(seconds.index, fill_value=0)
    return seconds.astype("Float64" if (seconds % 1).any() else "Int64").reindex(cells.index)


def _present(cells: pd.Series) -> pd.Series:
    is_absent = cells.str.fullmatch("|".join(ABSENT), case=False) | is_placeholder(cells)
    return cells[~is_absent] if is_absent.any() else cells


def _seconds(
    cells: pd.Series, table: str, date_format: str | None, day_first: bool | None
) -> pd.Series:
    seconds = in_slices(cells, numbers)
    date_format = date_format or _compact_format(cells, table)
    are_dates = bool(date_format) or seconds.isna().all()
    if are_dates:
        alone = "has no date. Name both columns in dataset.columns, as in {timestamp: [Day, Hour]}."
        clocks = cells[cells.str.match(r"\d\d?:")]
        refuse(clocks.str.fullmatch(_CLOCK), clocks, table, alone)
        seconds = _dates(cells, table, date_format, day_first)
    refuse(~(seconds.abs() < 1e20), cells, table, f"is not a time like the others. {_REMEDY}")
    while not are_dates and (finer := seconds.abs() >= _MAX_SECONDS).any():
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
        return (numbers(cells) * _DAY).round(3)
    text = cells.str.replace(r"^(\d\d?)\.(\d\d)\b\.?", r"\1:\2:", regex=True).str.rstrip(":")
    if cells.str.isdecimal().all():
        digits = max(2, cells.str.len().max() + cells.str.len().max() % 2)
        text = cells.str.zfill(digits).str.pad(6, "right", "0")
    times = _parsed("1970-01-01 " + text)
    refuse(times.isna(), cells, table, "is not a time of day. Mend it or leave it empty.")
    return times


def _dates(
    cells: pd.Series, table: str, date_format: str | None, day_first: bool | None
) -> pd.Series:
    """In seconds. A format that misses a time of day or a short year still tells the order."""
    if not date_format:
        return in_slices(_year_first(cells, table, day_first), _parsed)
    try:
        seconds = per_value(cells, lambda distinct: _in_format(distinct, date_format))
    except (ValueError, re.error) as error:
        raise UserError(f"dataset.date_format: {error}. Write it as in '%d/%m/%Y'.") from None
    others = cells[seconds.isna() & cells.str.match(_YEAR_LAST)]
    if len(others) and date_format.startswith(("%d", "%m")):
        return seconds.fillna(_parsed(_reordered(others, date_format.startswith("%d"))))
    if date_format.startswith(("%y", "%Y")):
        others = cells[seconds.isna() & cells.str.match(r"\d\d(\d\d)?[-/.]\d\d?[-/.]\d\d?\b")]
        return seconds.fillna(_parsed(_with_century(others)))
    return seconds


def _year_first(cells: pd.Series, table: str, day_first: bool | None) -> pd.Series:
    """The same dates, written so that they have one reading."""
    is_year_last = cells.str.match(_YEAR_LAST)
    if not is_year_last.any():
        return cells
    dates = cells[is_year_last]
    mark = re.sub(r"^\d+(.).*", r"\1", dates.iloc[0])
    year = "%Y" if re.match(r"\d+\D+\d+\D+\d{4}", dates.iloc[0]) else "%y"
    if year == "%y" and _may_start_with_year(dates):
        cause = (
            f"could start with the year. Set dataset.date_format to '%y{mark}%m{mark}%d', "
            f"'%d{mark}%m{mark}%y' or '%m{mark}%d{mark}%y'."
        )
        refuse(is_year_last, cells, table, cause)
    day_first = is_day_first(dates) if day_first is None else day_first
    if day_first is None:
        cause = (
            "could start with the day or the month. Set dataset.date_format to "
            f"'%d{mark}%m{mark}{year}' or '%m{mark}%d{mark}{year}'."
        )
        refuse(_reordered(dates, True) != _reordered(dates, False), dates, table, cause)
    return in_slices(cells, lambda part: _reordered(part, bool(day_first)))


def _may_start_with_year(dates: pd.Series) -> bool:
    """24/03/01 to 24/03/29 are one month, and not the same day of 29 years."""
    days = dates.str.replace(f"{_YEAR_LAST}.*", r"\1 \2 \3", regex=True).drop_duplicates()
    first, second, third = (x.astype(int) for _, x in days.str.split(expand=True).items())
    is_possible = second.between(1, 12).all() and third.between(1, 31).all()
    return bool(is_possible and third.max() - third.min() > 2 + first.max() - first.min())


def _reordered(dates: pd.Series, day_first: bool) -> pd.Series:
    order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    return _with_century(dates.str.replace(_YEAR_LAST, order, regex=True))


def _with_century(dates: pd.Series) -> pd.Series:
    dates = dates.str.replace(r"^([0-6]\d\D)", r"20\1", regex=True)
    return dates.str.replace(r"^([7-9]\d\D)", r"19\1", regex=True)


def _parsed(text: pd.Series) -> pd.Series:
    """In seconds, by the fastest parser that can read them."""
    text = text.str.removesuffix(" UTC")
    try:
        return text.astype("timestamp[us][pyarrow]").astype("int64") / 1e6
    except (pa.ArrowException, ValueError):
        return per_value(text, _parsed_by_pandas)


def _parsed_by_pandas(text: pd.Series) -> pd.Series:
    text = text.str.replace("[年月]", "-", regex=True).str.replace("日", "")
    seconds = _in_format(text, "ISO8601")
    # The last parser would also take a word such as "May", or swap a day for a month.
    is_whole = text.str.contains(r"\d\D+\d") & ~text.str.match(r"\d{4}-(1[3-9]|[2-9]\d)")
    for form in ("%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "mixed"):
        seconds = seconds.fillna(_in_format(text[seconds.isna() & is_whole], form))
    return seconds


def _in_format(text: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return _since_1970(pd.to_datetime(text, format=form, utc=True, errors="coerce"))
