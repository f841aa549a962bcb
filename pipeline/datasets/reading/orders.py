"""Which rows of a shop's table are purchases, and whose."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.datasets.ids import checked_ids, guest_ids, is_nothing, is_total
from pipeline.datasets.masking import guests_step
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.raw import Account
from pipeline.datasets.reading.products import Products
from pipeline.datasets.reading.rows import interactions_from
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.times import is_time_of_day
from pipeline.datasets.sieve import Sieve
from pipeline.errors import UserError

_ORDER = "orderid ordernumber orderno order invoiceno invoice invoicenumber receiptid"
_QUANTITY = "quantity qty lineitemquantity itemquantity quantityrefund"
_STATUS = "status orderstatus financialstatus paymentstatus type transactiontype ordertype"
_UNDONE = (
    r"(wc-)?(cancell?ed|refund(ed)?|return(ed)?|void(ed)?|failed|expired|trash|checkout-draft"
    r"|credit note)"
)
_FLAGS = (
    "cancelledat canceledat cancelled canceled returned refunded isreturn isreturned iscancelled"
)
_CLOCKS = "time ordertime purchasetime transactiontime timeofday hour"


class Orders(NamedTuple):
    rows: pd.DataFrame
    """`user_id, item_id`, and `rating, timestamp, split` where known."""
    removed: pd.DataFrame
    """`user_id, item_id, step` of the other rows, step by step. What is no id is missing."""
    undone: pd.DataFrame
    """Like `rows`: those of them that were cancelled or returned."""


def read_orders(
    table: Table, options: SourceOptions, account: Account, products: Products | None = None
) -> Orders:
    users, items = _ids(table, "user_id"), _ids(table, "item_id", products)
    cells = pd.DataFrame({"user_id": users, "item_id": items, **_times(table)})
    for role in ("rating", "split"):
        if (column := table.choose(role)) is not None:
            cells[role] = column
    if cells.empty:
        raise UserError(f"{table.name} has no rows under its header. Add interactions to it.")
    is_header, totals = table.is_header([users, items]), _totals(table, users, items)
    orders = _orders(table, users)
    for role in cells.columns.intersection(["user_id", "timestamp", "clock"]):
        cells[role] = _over_orders(cells[role], orders)
    for role in ("user_id", "item_id"):
        cells[role] = checked_ids(cells[role], table.name)
    if products:
        cells["item_id"] = products.resolve(cells["item_id"], table, account)
    sieve = Sieve(cells)
    removed: list[pd.DataFrame] = []

    def drop(step: str, mask: pd.Series, remedy: str) -> None:
        going = sieve.rows.loc[mask.loc[sieve.rows.index], ["user_id", "item_id"]]
        is_no_record = (is_header | totals).loc[going.index]
        ids = {role: going[role].mask(is_no_record | is_nothing(going[role])) for role in going}
        removed.append(pd.DataFrame(ids).assign(step=step))
        sieve.drop(step, mask, remedy)

    remedy = f"Check the columns of {table.name} with: receval check"
    drop("repeated header rows", is_header, remedy)
    drop("totals", totals, remedy)
    drop("rows without an item", is_nothing(cells["item_id"]), remedy)
    drop("rows without a user", cells["user_id"] == "", remedy)
    guests = guest_ids(sieve.rows["user_id"], options.guests, table.name)
    drop(
        guests_step(sorted(guests)[:5]), cells["user_id"].isin(guests), "Set dataset.guests to []."
    )
    named = sieve.rows
    if not options.keep_returns:
        remedy = "Set dataset.keep_returns to true."
        drop("returns and cancelled orders", _undone(table, orders), remedy)
    table.tell(account)
    try:
        typed = interactions_from(named, table.name, options.date_format)
        is_kept = named.index.isin(sieve.rows.index)
    except UserError:  # A faulty cell of a cancelled order need not stop the run.
        typed = interactions_from(sieve.rows, table.name, options.date_format)
        is_kept = np.ones(len(typed), bool)
    rows = typed[is_kept].dropna(axis=1, how="all").reset_index(drop=True)
    return Orders(rows=rows, removed=pd.concat(removed), undone=typed[~is_kept])


def _ids(table: Table, role: str, products: Products | None = None) -> pd.Series:
    """Of several columns, those count that the items table knows."""
    found = table.candidates(role)
    if products and len(found) > 1:
        shares = {place: products.share_known(table.cells[place]) for place in found}
        found = {n: rank for n, rank in found.items() if shares[n] >= 0.5 * max(shares.values())}

    def grouping(cells: pd.Series) -> pd.Series:
        return pd.Series(pd.factorize(products.owners(cells) if products else cells)[0])

    chosen = table.choose(role, found, grouping)
    assert chosen is not None
    return chosen


def _times(table: Table) -> dict[str, pd.Series]:
    """The date, and the time of day where that has a column of its own."""
    found, named = table.candidates("timestamp"), table.mapped.get("timestamp", ())
    clocks = [int(str(x.name)) for x in table.named(_CLOCKS) if is_time_of_day(x)]
    if len(named) > 1:
        if (place := table.place(named[1])) is None:
            raise table.lacks("timestamp", named[1])
        clocks = [place]
    dates = {place: rank for place, rank in found.items() if place not in clocks}
    if (cells := table.choose("timestamp", dates or found)) is None:
        return {}
    has_own_clock = cells.str.contains(r"\d:[1-5]\d|[1-9]\d?:\d\d:|:0[1-9]|^\d{9,}").any()
    if not dates or not clocks or (has_own_clock and len(named) < 2):
        return {"timestamp": cells}
    table.taken["timestamp"].append(clocks[0])
    return {"timestamp": cells, "clock": table.cells[clocks[0]]}


def _totals(table: Table, users: pd.Series, items: pd.Series) -> pd.Series:
    """A product may be called Total, so beside the users' column only the last row counts."""
    found = is_total(users) | (is_total(table.cells[0]) & (table.taken["item_id"] != [0]))
    is_unique = (items == items.iloc[-1]).sum() == 1
    found.iloc[-1] |= is_unique and is_total(table.cells.iloc[-1]).any()
    return found


def _orders(table: Table, users: pd.Series) -> pd.Series | None:
    """Each row's order. Shopify calls its number Name. A later line may lack even that."""
    is_shopify = table.place("Lineitem quantity", "Lineitem sku", "Lineitem name") is not None
    if not (columns := table.named(f"{_ORDER} name" if is_shopify else _ORDER)):
        return None
    table.consulted[int(str(columns[0].name))] = "order_id"
    numbers = columns[0].mask(columns[0] == "")
    return numbers.fillna(numbers.ffill().where(users == ""))


def _over_orders(cells: pd.Series, orders: pd.Series | None) -> pd.Series:
    """What only an order's first line holds is true of its other lines too."""
    if orders is None or not (is_empty := cells == "").any():
        return cells
    by_order = cells.mask(is_empty).groupby(orders)
    is_filled = is_empty & (by_order.transform("nunique") == 1)
    return cells.mask(is_filled, by_order.transform("first"))


def _undone(table: Table, orders: pd.Series | None) -> pd.Series:
    found = pd.Series(False, table.cells.index)
    for cells in table.consult("quantity", _QUANTITY):
        found |= cells.str.fullmatch(r"[-−]\s?[\d.,]+|\([\d.,]+\)|[\d.,]+-|0([.,]0*)?")
    for cells in table.consult("status", _STATUS):
        found |= _over_orders(cells, orders).str.fullmatch(_UNDONE, case=False)
    for cells in table.consult("cancelled", _FLAGS):
        # Only a date is an order's own. A flag may be a single line's.
        is_set = ~is_nothing(cells) & ~cells.str.fullmatch(r"0([.,]0*)?|false|no?|f|na", case=False)
        dates = _over_orders(cells.where(is_set & cells.str.contains(r"\d[-/]\d"), ""), orders)
        found |= is_set | (dates != "")
    return found
