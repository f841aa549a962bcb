"""Exports with one row for each order, unfolded into one row for each line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.datasets.reading.table import Table


@dataclass(frozen=True)
class Basket:
    """A way to write an order's lines into cells."""

    cell: str
    """What every such cell starts with."""
    between: str
    """What stands between two lines in a cell."""
    fields: dict[str, str]
    """For each column of a line, the pattern that finds it."""


def _field(name: str) -> str:
    return rf"(?:^|\|)\s*{name}:([^|]*)"


_BASKETS = (
    # 1× Oak tray, 2× Felt slippers
    Basket(
        cell=r"-?\d+\s*×|-?\d+ ?x ",
        between=r"[,;\n]\s*(?=-?\d+\s*×|-?\d+ ?x )",
        fields={"Item name": r"^-?\d+\s*[×x]\s*(.*)", "Quantity": r"^(-?\d+)"},
    ),
    # name:Oak tray|product_id:11|sku:T1|quantity:1
    Basket(
        cell=r"(\w+:[^|]*\|)*(product_id|sku):|name:[^|]*\|",
        between=r";\s*(?=(?:id|name|product_id):)",
        fields={
            "Product ID": _field("product_id"),
            "Line SKU": _field("sku"),
            "Item name": _field("name"),
            "Quantity": _field("quantity"),
        },
    ),
)
# These are written like products' lines.
_OTHER_LINES = r"shipping|fee|tax|coupon|refund"
_NUMBERED = r"(lineitem|item|product|sku)\d+"


def unfolded(table: Table) -> Table:
    """Any other table stays as it is."""
    for basket in _BASKETS:
        if places := list(_columns(table, basket)):
            cells = _stacked(table, places).str.split(basket.between, regex=True).explode()
            lines = {x: cells.astype("str").str.extract(y)[0] for x, y in basket.fields.items()}
            return _with_lines(table, places, pd.DataFrame(lines).dropna(axis=1, how="all"))
    places = [n for n, x in enumerate(table.header) if re.fullmatch(_NUMBERED, plain_name(x))]
    if len(places) > 1 and not table.layout.ranks("item_id", table.header):
        return _with_lines(table, places, _stacked(table, places).to_frame("Item"))
    return table


def _columns(table: Table, basket: Basket) -> Iterator[int]:
    """Beside a column of items, such cells only sum up an order, or name a pack of four."""
    if any(
        table.filled(n) for n, x in table.layout.ranks("item_id", table.header).items() if not x
    ):
        return
    for place, name in enumerate(table.header):
        sample = table.sample(place)
        is_other = re.search(_OTHER_LINES, plain_name(name))
        if len(sample) and not is_other and sample.str.match(basket.cell).all():
            yield place


def _stacked(table: Table, places: list[int]) -> pd.Series:
    """The filled cells by the position of their row. An order without any keeps one."""
    cells = pd.concat([table.cells[n].reset_index(drop=True) for n in places])
    return cells[(cells != "") | ~cells.index.duplicated()].sort_index(kind="stable")


def _with_lines(table: Table, places: list[int], lines: pd.DataFrame) -> Table:
    replaced = set(map(plain_name, lines))
    others = [
        table.cells[place].iloc[lines.index].rename(name).reset_index(drop=True)
        for place, name in enumerate(table.header)
        if place not in places and plain_name(name) not in replaced
    ]
    cells = pd.concat([*others, lines.fillna("").reset_index(drop=True)], axis=1)
    numbers = lines.groupby(level=0).cumcount() + 1
    rows = table.cells.index[lines.index]
    cells.index = pd.Index([f"{row}, line {n}" for row, n in zip(rows, numbers, strict=True)])
    gone = {plain_name(table.header[place]) for place in places}
    mapped = {r: x for r, x in table.mapped.items() if not gone.intersection(map(plain_name, x))}
    return replace(table, written=cells, mapped=mapped)
