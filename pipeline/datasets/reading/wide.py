"""The items of a log that describes its product on every line."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import ITEMS
from pipeline.datasets.moments import lots
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading import content
from pipeline.datasets.reading.belonging import agrees_across_buyers, has_products_role
from pipeline.datasets.reading.formats.base import Format
from pipeline.datasets.reading.lines import name_column
from pipeline.datasets.reading.orders import Orders
from pipeline.datasets.reading.table import Table
from pipeline.datasets.shop import customers_rows, times_of

_DESCRIBING = ("title", "description", "image")


def items_in(
    table: Table, orders: Orders, options: SourceOptions, account: Account, is_asked: bool
) -> Table | None:
    """One row for each item. Unless `is_asked`, only where a column is named as a title or such."""
    mapped = {r: x for r, x in options.table(ITEMS.prefix).columns.items() if r != "item_id"}
    remembered = {r: x for r, x in options.settled.items_columns.items() if r != "item_id"}
    if not options.settled.items_from_orders:
        remembered = {}
    named = {table.place(*names) for names in (mapped | remembered).values()}
    free = [place for place in table.free() if place not in table.consulted]
    shown = named | {table.place(name) for name in options.settled.details}
    places = [n for n in free if n in shown or _belongs_to_the_item(table, n, orders)]
    if (name := name_column(table)) is not None and name not in places:
        places.append(name)
    if not (is_asked or mapped or any(_describes(table, n) or n in named for n in places)):
        return None
    account.settled["details"] = [table.header[place] for place in places]
    latest_last = _latest_last(orders, table)
    codes, distinct = pd.factorize(orders.items, sort=True)
    named_items = np.unique(codes[latest_last])
    columns = {"item_id": pd.Series(distinct, dtype="str").iloc[named_items]}
    for place in places:
        is_filled = table.cells.where(place, lambda cells: cells != "").to_numpy()
        filled = latest_last[is_filled[latest_last]]
        last = np.full(len(distinct), -1)
        np.maximum.at(last, codes[filled], np.arange(len(filled)))
        items = np.flatnonzero(last >= 0)
        cells = table.cells.at(place, filled[last[items]]).set_axis(items)
        columns.setdefault(table.header[place], cells)
    written = pd.DataFrame(columns).fillna("")
    if "title" not in mapped | remembered and (title := _title(table, places)):
        remembered["title"] = [title]
    return replace(
        table,
        written=written,
        layout=ITEMS,
        mapped=mapped | {"item_id": ["item_id"]},
        remembered=remembered,
        taken={},
        consulted={},
        format=Format(),
    )


def _belongs_to_the_item(table: Table, place: int, orders: Orders) -> bool:
    """A review's title changes from buyer to buyer. Without evidence, only a role's name counts."""
    cells = table.head(place)
    buyers = orders.rows["user_id"].reindex(cells.index)
    agrees = agrees_across_buyers(cells, orders.items[cells.index], buyers)
    return has_products_role(table.header[place]) if agrees is None else agrees


def _describes(table: Table, place: int) -> bool:
    sample = table.sample(place)
    if content.are_pictures(sample) or place == name_column(table):
        return True
    if not content.are_words(sample):
        return False
    is_named = any(ITEMS.resembles(role, table.header[place]) for role in _DESCRIBING)
    items = table.head(table.taken["item_id"][0]).nunique()
    has_spaces = sample.str.contains(" ").mean() > 0.5
    return sample.nunique() > items / 2 and (is_named or bool(has_spaces))


def _title(table: Table, places: list[int]) -> str | None:
    """An invoice calls a line's few words its description."""
    if (name := name_column(table)) is not None:
        return table.header[name]
    if any(ITEMS.ranks("title", [table.header[place]]) for place in places):
        return None
    for place in places:
        sample = table.sample(place)
        is_description = ITEMS.resembles("description", table.header[place])
        if is_description and content.are_words(sample) and not content.is_prose(sample):
            return table.header[place]
    return None


def _latest_last(orders: Orders, table: Table) -> np.ndarray:
    """The rows' positions. A customer's row beats the others, which may say only "damaged"."""
    rows = customers_rows(orders.rows)
    rank = np.full(len(table.cells), -np.inf)
    rank[table.cells.index.isin(rows.index)] = np.nan_to_num(times_of(rows))
    drawn = np.zeros(len(rank), np.uint64)
    if "timestamp" in rows:
        drawn[np.isfinite(rank)] = lots(rows)
    positions = np.lexsort((drawn, rank))
    return positions[orders.is_record.to_numpy()[positions]]
