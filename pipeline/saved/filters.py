"""The items' own columns, and which items a list may hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from more_itertools import always_iterable

from pipeline.datasets.columns import item_column
from pipeline.datasets.ids import canonical_id
from pipeline.datasets.reading.records import LIST_SEPARATOR, as_text
from pipeline.errors import UserError
from pipeline.saved.shelf import Shelf

_TAGS = re.compile(f"[|,;>{LIST_SEPARATOR}]")
_SPELLINGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def id_texts(given: Any) -> list[str]:
    return [as_text(x) for x in (given if pd.api.types.is_list_like(given) else [given])]


class Shelves:
    """Finds items by id and by column."""

    def __init__(self, items: pd.Index, shelf: Shelf) -> None:
        self._items = items
        table = shelf.table.set_index("item_id").drop(columns="title", errors="ignore")
        self._details = table.reindex(items, fill_value="").sort_index(axis=1)
        self._by_value: dict[str, dict[str, list[int]]] = {}

    def excluded(self, allow: Any, exclude: Any, where: Mapping[str, Any] | None) -> np.ndarray:
        """An id that the model lacks could not be listed anyway, and is passed over."""
        found = np.zeros(len(self._items), bool) if allow is None else ~self._among(allow)
        found |= exclude is not None and self._among(exclude)
        if not isinstance(where := where or {}, Mapping):
            raise UserError('where must map columns to their values, as in {"brand": ["Acme"]}.')
        for column, values in where.items():
            places, is_kept = self.values(column), np.zeros_like(found)
            for value in always_iterable(values):
                is_kept[places.get(_plain(as_text(value)), [])] = True
            found |= ~is_kept
        return found

    def values(self, name: str) -> dict[str, list[int]]:
        """The items under each value. A cell counts whole, and under each of its tags."""
        if not (column := item_column(str(name), list(self._details))):
            columns = ", ".join(self._details)
            raise UserError(
                f"The model's items have no column {name}. "
                + (
                    f"Valid: {columns}"
                    if columns
                    else "Fit it with its items, or run: receval refit"
                )
            )
        if column not in self._by_value:
            found = defaultdict(list)
            for place, cell in enumerate(self._details[column].tolist()):
                for value in {*map(_plain, [cell, *_TAGS.split(cell)])}:
                    found[value].append(place)
            self._by_value[column] = dict(found)
        return self._by_value[column]

    def choices(self, most: int) -> dict[str, list[str]]:
        """The columns that have few tags, with those."""
        tags = {
            str(name): {x.strip() for cell in cells.unique() for x in _TAGS.split(cell)} - {""}
            for name, cells in self._details.items()
        }
        return {
            name: sorted(x) for name, x in tags.items() if 1 < len(x) <= most and name != "image"
        }

    def _among(self, ids: Iterable[Any]) -> np.ndarray:
        texts = id_texts(ids)
        return self._items.isin([*texts, *map(canonical_id, texts)])


def _plain(value: str) -> str:
    text = canonical_id(value).casefold()
    return _SPELLINGS.get(text, text)
