"""An order's lines: the number that joins them, and what each calls its product."""

import re

import pandas as pd

from pipeline.datasets.columns import plain_name, words
from pipeline.datasets.ids import canonical, is_nothing
from pipeline.datasets.reading import content
from pipeline.datasets.reading.table import Table
from pipeline.datasets.values import per_value

_PRODUCT = "line(item)?|item|product|prod|artikel|article|produ[ik]t|produc?to|articulo|prodotto"
_NAME = "name|title|titel|bezeichnung|nom|nombre|nome|naam"
_LINE_NAME = rf"({_PRODUCT})({_NAME})?|({_NAME})(d[eiuo]l?)?({_PRODUCT})"


def order_numbers(table: Table) -> pd.Series | None:
    """Missing where a row has none."""
    found = table.candidates("order_id")
    if not found:
        return None
    # Any of an order's numbers joins its lines, so there is nothing to ask.
    place = min(found, key=lambda place: (found[place], place))
    table.taken["order_id"] = [place]
    numbers = per_value(table.cells[place], lambda x: canonical(x).mask(is_nothing(x)))
    return numbers.rename("order_id")


def over_orders(cells: pd.Series, orders: pd.Series | None) -> pd.Series:
    """What only an order's first line holds is true of its other lines too."""
    if orders is None:
        return cells
    is_gap = (cells == "") & orders.notna()
    if not is_gap.any():
        return cells
    filled = pd.DataFrame({"order": orders, "cell": cells})[(cells != "") & orders.notna()]
    undisputed = filled.drop_duplicates().drop_duplicates("order", keep=False)
    known = undisputed.set_index("order")["cell"]
    return cells.mask(is_gap, orders[is_gap].map(known).astype("str").fillna(""))


def is_products_name(column: str) -> bool:
    """As in prod_name, Artikelbezeichnung and items.item_name."""
    return bool(re.fullmatch(_LINE_NAME, plain_name(words(column.rpartition(".")[2]))))


def name_column(table: Table) -> int | None:
    """The column that calls each line's product by its name."""
    places = [
        place
        for place, name in enumerate(table.header)
        if is_products_name(name) and content.are_words(table.sample(place))
    ]
    return max(places, key=lambda place: table.sample(place).nunique(), default=None)


def by_name(ids: pd.Series, table: Table) -> pd.Series:
    """A line without an id gets the one that its name has on other lines, or else the name."""
    is_blank = ids == ""
    if not is_blank.any() or (place := name_column(table)) is None:
        return ids
    table.consulted[place] = "item_name"
    names = table.cells[place]
    pairs = pd.DataFrame({"name": names, "id": ids})[~is_blank & (names != "")].drop_duplicates()
    known = pairs.drop_duplicates("name", keep=False).set_index("name")["id"]
    return ids.mask(is_blank, names[is_blank].map(known).astype("str").fillna(names[is_blank]))
