"""Which rows of a shop's table count, as what, and whose they are."""

import re
from typing import NamedTuple

import pandas as pd

from pipeline.datasets import values
from pipeline.datasets.accounts import (
    LARGE_SHARE,
    NO_USER,
    Account,
    is_guests_step,
    large_loss,
    nothing_left,
)
from pipeline.datasets.ids import canonical_id, checked_ids, guest_ids, is_nothing, is_total
from pipeline.datasets.masking import guests_step
from pipeline.datasets.options import LaterSourceOptions, SourceOptions
from pipeline.datasets.reading.identifying import item_column, user_column
from pipeline.datasets.reading.kinds import find_kinds, judge_kinds
from pipeline.datasets.reading.lines import by_name, order_numbers, over_orders
from pipeline.datasets.reading.meanings import Meaning
from pipeline.datasets.reading.products import Products
from pipeline.datasets.reading.responses import rating_column, unwanted_rows
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.times import is_day_first, is_placeholder, timestamps
from pipeline.datasets.reading.timing import time_columns
from pipeline.datasets.reading.undoing import returns, undone_rows
from pipeline.datasets.shop import customers_rows
from pipeline.datasets.values import per_value
from pipeline.messages.errors import UserError

_HEADERS = "repeated header rows"
_TOTALS = "totals"
_NO_ITEM = "rows without an item"
_EXCLUDED = "items in dataset.exclude_items"
_FEES = "postage and fees"
_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?)$"
_TAKEN_BACK = (Meaning.UNDONE.value, Meaning.UNPAID.value)
_COLUMNS = ["user_id", "item_id", "rating", "timestamp", "split", "event", "is_goal", "order_id"]


class Orders(NamedTuple):
    rows: pd.DataFrame
    """As `Shop.events`, but under the file's row numbers."""
    removed: pd.DataFrame
    """`user_id, item_id, step` of the other rows, step by step. What is no id is missing."""
    items: pd.Series
    """Each row's item."""
    is_record: pd.Series
    """Whether the row names one, and is no header or total."""

    def under_products(self, products: pd.Series) -> "Orders":
        """`products` gives each variant's."""

        def renamed(rows: pd.DataFrame) -> pd.DataFrame:
            ids = per_value(rows["item_id"], lambda x: x.map(products).astype("str").fillna(x))
            return rows.assign(item_id=ids)

        return self._replace(rows=renamed(self.rows), removed=renamed(self.removed))

    def without_fees(self, fees: list[str]) -> "Orders":
        is_fee = self.rows["item_id"].isin(fees)
        if not is_fee.any():
            return self
        going = customers_rows(self.rows[is_fee])[["user_id", "item_id"]].assign(step=_FEES)
        return self._replace(rows=self.rows[~is_fee], removed=pd.concat([self.removed, going]))


def read_orders(
    table: Table, options: SourceOptions, account: Account, products: Products | None = None
) -> Orders:
    cells, orders = _chosen_columns(table, options, account, products)
    steps = {
        _HEADERS: table.is_header([cells["user_id"], cells["item_id"]]),
        _TOTALS: _totals(table, cells["user_id"], cells["item_id"]),
    }
    for role in cells.columns.intersection(["user_id", "timestamp", "clock"]):
        cells[role] = over_orders(cells[role], orders)
    cells["user_id"] = checked_ids(cells["user_id"], table.name)
    written = checked_ids(cells["item_id"], table.name)
    cells["item_id"] = (
        products.resolve(written, table, account) if products else by_name(written, table)
    )
    steps[_NO_ITEM] = per_value(cells["item_id"], is_nothing)
    is_record = ~_any(steps)

    steps[NO_USER] = cells["user_id"] == ""
    guests = guest_ids(cells["user_id"][~_any(steps)], options.guests, table.name)
    steps[guests_step(sorted(guests)[:5])] = cells["user_id"].isin(guests)
    is_named = ~_any(steps)

    faults = _faults(table, cells, is_record, orders, options, account)
    excluded = [*map(canonical_id, options.exclude_items)]
    faults[_EXCLUDED] = cells["item_id"].isin(excluded) | written.isin(excluded)
    is_valid = is_record & ~_any(faults)
    is_kept = is_valid & is_named
    # One night's export may hold nothing but guests, returns or cancellations.
    is_later = isinstance(options, LaterSourceOptions) and is_record.any()
    removed = _removed(table, cells, steps | faults, account, may_leave_none=is_later)
    if not is_kept.any():
        is_kept = is_record

    cells = _typed(table, cells, [is_record, is_named, is_kept], options, account)
    table.cells.forget(table.taken.get("timestamp", []))
    cells = cells[[name for name, column in cells.items() if (column.notna() & is_kept).any()]]
    is_undone = is_record & _any({step: faults[step] for step in _TAKEN_BACK}) & ~faults[_EXCLUDED]
    is_event = (is_valid | is_undone) & (is_named | cells.get("is_goal", True))
    rows = cells.assign(user_id=cells["user_id"].where(is_named))
    if is_undone.any():
        rows["is_undone"] = is_undone
    if not options.keep_returns:
        found = returns(table, cells.get("event"))
        if "quantity" in found:
            rows["quantity"] = found["quantity"].where(cells.get("is_goal", True) | is_undone)
        if (is_return := found["is_return"] & is_undone & is_named).any():
            rows["is_return"] = is_return
    return Orders(
        rows=rows if is_event.all() else rows[is_event],
        removed=removed,
        items=cells["item_id"],
        is_record=is_record,
    )


def _chosen_columns(
    table: Table, options: SourceOptions, account: Account, products: Products | None
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The cells under their roles, and each row's order."""
    orders = order_numbers(table)
    items = item_column(table, orders, products, account)
    users = user_column(table, orders, account)
    if not len(table.cells):
        raise UserError(f"{table.name} has no rows under its header. Add interactions to it.")
    columns = {"user_id": users, "item_id": items}
    optional = {"rating": rating_column(table), "split": table.choose("split")}
    columns |= {role: cells for role, cells in optional.items() if cells is not None}
    columns |= time_columns(table)
    if (kinds := find_kinds(table, options)) is not None:
        columns["event"] = kinds
    elif options.goal:
        account.notes.append(
            f"Warning: dataset.goal is set, but no column of {table.label} holds those kinds of "
            "event, so every row counts. Name it in dataset.columns, as in {event: my_column}."
        )
    if orders is not None:
        if kinds is None and orders.hasnans:  # A later line may lack even its order's number.
            orders = orders.fillna(orders.ffill().where(users == ""))
        columns["order_id"] = orders
    return pd.DataFrame(columns, copy=False), orders


def _any(masks: dict[str, pd.Series]) -> pd.Series:
    return pd.DataFrame(masks).any(axis=1)


def _faults(
    table: Table,
    cells: pd.DataFrame,
    is_record: pd.Series,
    orders: pd.Series | None,
    options: SourceOptions,
    account: Account,
) -> dict[str, pd.Series]:
    """By step, the rows that show no interest. `cells` gains the verdict on its kinds."""
    marks = [] if options.keep_returns else [*undone_rows(table, orders)]
    if "event" in cells:
        kinds = judge_kinds(cells["event"], is_record, table, options, account)
        cells["event"] = kinds.events
        cells["is_goal"] = kinds.is_goal
        # A view has no quantity and no payment.
        marks = [(step, mask & kinds.is_goal) for step, mask in marks]
        marks += kinds.left_out.items()
    else:
        marks += unwanted_rows(table)
    faults = dict.fromkeys(_TAKEN_BACK, pd.Series(False, cells.index))
    for step, mask in marks:
        faults[step] = faults[step] | mask if step in faults else mask
    return faults


def _removed(
    table: Table,
    cells: pd.DataFrame,
    steps: dict[str, pd.Series],
    account: Account,
    may_leave_none: bool,
) -> pd.DataFrame:
    """Each row goes at the first step that marks it."""
    is_left = pd.Series(True, cells.index)
    ids = cells[["user_id", "item_id"]]
    removed = [ids[:0].assign(step="")]
    earlier: dict[str, int] = {}
    for step, mask in steps.items():
        going = ids[mask & is_left]
        if going.empty:
            continue
        before = int(is_left.sum())
        remedy = _remedy(step, table)
        if len(going) == before and not may_leave_none:
            raise nothing_left(step, before, earlier, remedy, account.notes)
        if not is_guests_step(step):
            account.notes += large_loss(step, len(going), before, remedy)
        elif len(going) >= LARGE_SHARE * before:
            account.notes.append(
                f"{len(going):,} of {before:,} rows are guests'. Their purchases count towards an "
                f"item's popularity, and are never scored. {remedy}"
            )
        is_no_id = (
            True if step in (_HEADERS, _TOTALS) else going.apply(per_value, args=[is_nothing])
        )
        removed.append(
            going.mask(pd.DataFrame(is_no_id, going.index, ids.columns)).assign(step=step)
        )
        earlier[step] = len(going)
        is_left &= ~mask
    return pd.concat(removed)


def _remedy(step: str, table: Table) -> str:
    def other_column(role: str) -> str:
        return (
            f"If {table.header[table.taken[role][0]]} of {table.label} is the wrong column, name "
            f"the right one in dataset.columns, as in {{{role}: my_column}}."
        )

    if step in (_HEADERS, _TOTALS, _NO_ITEM):
        return other_column("item_id")
    if step == NO_USER:
        return other_column("user_id")
    if step.startswith("guests"):
        return "If they are customers, set dataset.guests to []."
    if step in _TAKEN_BACK:
        return "To count them, set dataset.keep_returns to true."
    if step == _EXCLUDED:
        return "To keep an item, take it out of dataset.exclude_items."
    if "event" in table.taken:
        return "To keep a kind, list it in dataset.goal or dataset.context."
    flags = [table.header[n] for n, role in table.consulted.items() if role == "response"]
    return (
        f"They say no in {flags[0]}. To judge them yourself, name it as event in dataset.columns."
    )


def _typed(
    table: Table,
    cells: pd.DataFrame,
    masks: list[pd.Series],
    options: SourceOptions,
    account: Account,
) -> pd.DataFrame:
    """For the widest mask that can be read, so that a removed row's fault stops nothing."""
    mask, *narrower = masks
    text = cells.filter(["rating", "timestamp", "clock", "split"])
    if not mask.all():
        text = text[mask]
    typed = {}
    try:
        if "rating" in text:
            typed["rating"] = values.ratings(text["rating"], table.name)
        if "split" in text:
            typed["split"] = values.split_labels(text["split"], table.name)
        if "timestamp" in text:
            typed["timestamp"] = _times(table, text, options, account)
    except UserError:
        if not narrower:
            raise
        return _typed(table, cells, narrower, options, account)
    return cells.assign(**typed).filter(_COLUMNS)


def _times(table: Table, text: pd.DataFrame, options: SourceOptions, account: Account) -> pd.Series:
    cells = text["timestamp"]
    day_first = is_day_first(cells)
    day_first = options.settled.day_first if day_first is None else day_first
    column = table.header[table.taken["timestamp"][0]]
    times = timestamps(
        cells,
        table.name,
        options.date_format,
        clock=text.get("clock"),
        day_first=day_first,
        are_days=bool(re.search("dat|day|fecha", column, re.IGNORECASE))
        and not options.date_format,
    )
    if day_first is not None:
        account.settled["day_first"] = day_first
    if table.sample(table.taken["timestamp"][-1]).str.contains(_ZONE).any():
        account.settled["zones"] = "yes"
    blank = cells[times.isna()]
    if len(blank) and len(found := blank[is_placeholder(blank)]):
        account.notes.append(
            f"Warning: {len(found):,} rows of {table.label} have a date such as "
            f"{found.iloc[0]!r} in {column}, which stands for "
            "no time."
        )
    return times


def _totals(table: Table, users: pd.Series, items: pd.Series) -> pd.Series:
    """A product may be called Total, so beside the users' column only the last row counts."""
    found = per_value(users, is_total)
    if table.taken["item_id"] != [0]:
        found |= table.cells.where(0, is_total)
    is_unique = (items == items.iloc[-1]).sum() == 1
    found.iloc[-1] |= is_unique and is_total(table.cells.last_row()).any()
    return found
