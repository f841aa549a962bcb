"""Find items by their ids and by their columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from more_itertools import always_iterable
from scipy import sparse

from pipeline.datasets.columns import item_column
from pipeline.datasets.ids import canonical_id
from pipeline.datasets.reading.nesting import LIST_SEPARATOR, as_text
from pipeline.messages.errors import UserError
from pipeline.saved.shelf import Shelf

_TAGS = re.compile(f"[|,;>{LIST_SEPARATOR}]")
_LIST = re.compile(f"[|,;{LIST_SEPARATOR}]")
_SPELLINGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_CURRENCY = r"^[$€£¥]\s?|\s?([$€£¥]|EUR|USD|GBP|CHF|CAD|AUD|JPY|SEK|NOK|DKK|PLN|INR)$"
# By pattern, the marks for thousands and for decimals. With a leading zero, a cell is a code.
_NOTATIONS = {
    r"-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?": (",", "."),
    r"-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(\.\d{3})+)(,\d\d?)?": (".", ","),
}
# A column is of a type even if some cells say "n/a".
_MOSTLY = 0.9


class Column:
    """Numbers, dates, yes or no, or text. A text matches as a whole, and by each of its tags."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name = name
        self._codes, distinct = pd.factorize(cells)
        self._cells = pd.Series(distinct, dtype="str")
        self._filled = self._cells[self._cells != ""]
        self._matching = lru_cache(256)(self._matching_one)

    @cached_property
    def groups(self) -> sparse.csr_array:
        """items x the values that a cap counts: each tag, but a path or a number as a whole."""
        cells = self._filled if self.has_numbers else self._filled.str.split(_LIST).explode()
        values = cells.map(_plain)
        values = values[values != ""]
        codes, distinct = pd.factorize(values)
        entries = np.ones(len(codes), bool), (values.index, codes)
        return sparse.csr_array(entries, (len(self._cells), len(distinct)))[self._codes]

    @cached_property
    def tags(self) -> list[str]:
        if self.has_numbers:
            return self._filled[np.argsort(self._numbers[self._filled.index])].tolist()
        return sorted({x.strip() for cell in self._filled for x in _TAGS.split(cell)} - {""})

    @property
    def distinct(self) -> int:
        return len(self._filled)

    @cached_property
    def has_numbers(self) -> bool:
        return self._is_mostly(self._numbers)

    def matching(self, wanted: Any) -> np.ndarray:
        """True for the items that have this value, one of these values, or one in this range."""
        if isinstance(wanted, Mapping):
            return self._within(wanted)
        found = np.zeros(len(self._codes), bool)
        for value in always_iterable(wanted):
            if pd.api.types.is_list_like(value):
                raise UserError(f"where: a list for {self.name} must hold plain values.")
            found |= self._matching(as_text(value), isinstance(value, bool | np.bool_))
        return found

    def _matching_one(self, text: str, is_flag: bool) -> np.ndarray:
        plain = _plain(text)
        if text and self.has_numbers:
            if text.strip().casefold() in _SPELLINGS:
                return self._item_numbers > 0 if plain == "1" else self._item_numbers <= 0
            if not np.isnan(number := _number(text)):
                return self._item_numbers == number
            if plain not in self._by_value:
                raise self._mismatch(text, 'numbers. Give one, or a range such as {"min": 1}')
        values = self._by_value.keys() - {""}
        if text and values and values <= {"0", "1"} and plain not in ("0", "1"):
            raise self._mismatch(text, "yes or no. Give true or false")
        if is_flag and values and not values & {"0", "1"}:
            raise self._mismatch(text, f"text, such as {self._filled.iloc[0][:40]!r}")
        is_matched = np.zeros(len(self._cells), bool)
        is_matched[self._by_value.get(plain, [])] = True
        return is_matched[self._codes]

    def _within(self, ends: Mapping[str, Any]) -> np.ndarray:
        if not ends or ends.keys() - {"min", "max"}:
            raise UserError(f"where: a range for {self.name} takes the keys min and max.")
        if self.has_numbers:
            values = self._item_numbers
            read = _number
        elif self._is_mostly(self._dates):
            values = self._item_dates
            read = _date
        else:
            raise self._mismatch("a range", "neither numbers nor dates such as 2024-11-30")
        found = ~np.isnan(values)
        for key, end in ends.items():
            if end is None:
                continue
            if np.isnan(limit := read(as_text(end))):
                raise self._mismatch(as_text(end), "numbers" if self.has_numbers else "dates")
            found &= values >= limit if key == "min" else values <= limit
        return found

    def _mismatch(self, given: str, holds: str) -> UserError:
        return UserError(f"where: {given[:40]!r} cannot match {self.name}, which holds {holds}.")

    def _is_mostly(self, values: np.ndarray) -> bool:
        is_filled = (self._cells != "").to_numpy()[self._codes]
        return bool(
            is_filled.any() and np.isfinite(values[self._codes][is_filled]).mean() >= _MOSTLY
        )

    @cached_property
    def _numbers(self) -> np.ndarray:
        """In the notation that reads more of the cells."""
        cells = self._cells.str.replace(_CURRENCY, "", regex=True)
        readings = []
        for pattern, (thousands, decimals) in _NOTATIONS.items():
            text = cells.where(cells.str.fullmatch(pattern))
            readings.append(
                text.str.replace(thousands, "").str.replace(decimals, ".").astype(float)
            )
        first, second = sorted(readings, key=pd.Series.count, reverse=True)
        return first.fillna(second).to_numpy()

    @cached_property
    def _dates(self) -> np.ndarray:
        """Whole days, so that a range's last day counts to its end."""
        days = pd.to_datetime(self._cells.str[:10], format="%Y-%m-%d", errors="coerce")
        return (days - pd.Timestamp(0).as_unit("s")).dt.days.to_numpy(float)

    @cached_property
    def _item_numbers(self) -> np.ndarray:
        return self._numbers[self._codes]

    @cached_property
    def _item_dates(self) -> np.ndarray:
        return self._dates[self._codes]

    @cached_property
    def _by_value(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for code, cell in enumerate(self._cells.tolist()):
            parts = [] if self.has_numbers else _TAGS.split(cell)
            for value in {*map(_plain, [cell, *parts])}:
                found[value].append(code)
        return dict(found)


class Finder:
    def __init__(self, items: pd.Index, shelf: Shelf) -> None:
        self._items = items
        self._shelf = shelf
        self._columns: dict[str, Column] = {}

    @cached_property
    def places(self) -> dict[str, int]:
        return {item: place for place, item in enumerate(self._items.tolist())}

    def among(self, ids: Iterable[str]) -> np.ndarray:
        """An id that the model lacks could not be listed anyway, and is passed over."""
        places = self.places
        found = np.zeros(len(self._items) + 1, bool)
        found[[places[x] if x in places else places.get(canonical_id(x), -1) for x in ids]] = True
        return found[:-1]

    def matching(self, where: Mapping[str, Any]) -> np.ndarray:
        found = np.ones(len(self._items), bool)
        for name, wanted in where.items():
            found &= self.column(name).matching(wanted)
        return found

    def column(self, name: str) -> Column:
        names = self._shelf.filter_columns
        if not (known := item_column(name, names)):
            remedy = "Fit it with its items, or run: receval refit"
            if names:
                remedy = f"Valid: {', '.join(names)}"
            raise UserError(f"The model's items have no column {name}. {remedy}")
        if known not in self._columns:
            cells = self._shelf.table.set_index("item_id")[known]
            self._columns[known] = Column(name, cells.reindex(self._items, fill_value=""))
        return self._columns[known]


def _plain(value: str) -> str:
    text = canonical_id(value).casefold()
    return _SPELLINGS.get(text, text)


def _number(text: str) -> float:
    text = re.sub(_CURRENCY, "", text.strip())
    for pattern, (thousands, decimals) in _NOTATIONS.items():
        if re.fullmatch(pattern, text):
            return float(text.replace(thousands, "").replace(decimals, "."))
    return np.nan


def _date(text: str) -> float:
    day = pd.to_datetime(text[:10], format="%Y-%m-%d", errors="coerce")
    return np.nan if pd.isna(day) else (day - pd.Timestamp(0).as_unit("s")).days
