"""Categories, lists of tags and numbers. It needs no download."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.extractors.base import Extractor
from pipeline.messages.errors import UserError

MOST_VALUES = 1000
KNOTS = 16
_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_AMOUNT = re.compile(r"(?:[A-Z]{0,2}[$€£¥₹]|[A-Z]{3} )?(-?[\d.,' ]*\d) ?(?:[$€£¥₹%]|\b[A-Z]{3})?")
# A column of amounts may have this share of other cells, such as "on request".
_STRAY_SHARE = 0.1

Block = Callable[[str], np.ndarray]


class OneHot(Extractor):
    """Each column gives a block of unit length, so that all columns weigh the same."""

    kinds = ("attributes",)

    def fit(self, inputs: list[dict[str, str]]) -> None:
        columns = {name: [x[name] for x in inputs if _is_filled(x[name])] for name in inputs[0]}
        self._blocks = {name: _numbers(x) or _tags(x) for name, x in columns.items() if x}
        if not self._blocks:
            raise UserError(f"No item has a value in {', '.join(columns)}. Name other columns.")

    def encode(self, inputs: list[dict[str, str]]) -> Any:
        blocks = [
            np.stack([block(x[name]) for x in inputs]) for name, block in self._blocks.items()
        ]
        units = [x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12) for x in blocks]
        return np.hstack(units) / len(units) ** 0.5


def _is_filled(cell: str) -> bool:
    return cell.casefold() not in _ABSENT


def _tags(cells: list[str]) -> Block:
    def tags(cell: str) -> list[str]:
        parts = (part.strip(" []'\"").casefold() for part in re.split(r"[|,;>\x1f]", cell))
        return sorted(set(filter(_is_filled, parts)))

    counts = Counter(tag for cell in cells for tag in tags(cell))
    places = {tag: place for place, (tag, _) in enumerate(counts.most_common(MOST_VALUES))}
    return lambda cell: np.bincount(
        np.array([places[tag] for tag in tags(cell) if tag in places], int), minlength=len(places)
    )


def _numbers(cells: list[str]) -> Block | None:
    """A number is shared between the two quantiles around it, so that near ones look alike."""
    comma_is_decimal = any(re.search(r",\d\d?(?![\d,.])", cell) for cell in cells)
    marks = str.maketrans(",", ".", ".' ") if comma_is_decimal else str.maketrans("", "", ",' ")

    def number(cell: str) -> float:
        found = _AMOUNT.fullmatch(" ".join(cell.split()))
        try:
            return float(found[1].translate(marks) if found else cell)
        except ValueError:
            return np.nan

    values = np.array([*map(number, cells)])
    if (~np.isfinite(values)).mean() > _STRAY_SHARE:
        return None
    values = values[np.isfinite(values)]
    knots = np.unique(values)
    if len(knots) > KNOTS:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS)))
    places = np.arange(len(knots))
    return lambda cell: np.fmax(0, 1 - np.abs(places - np.interp(number(cell), knots, places)))
