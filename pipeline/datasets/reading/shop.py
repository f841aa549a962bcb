"""A table of interactions and one of items, read together."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.raw import Account, RawData
from pipeline.datasets.reading.orders import read_orders
from pipeline.datasets.reading.products import Products
from pipeline.datasets.reading.table import Table
from pipeline.datasets.sieve import Sieve


def read_shop(
    orders: Mapping[str | None, Table], items: Table | None, options: SourceOptions, folder: Path
) -> RawData:
    """`orders` has a table for each part of a split, or one under None. Paths start at `folder`."""
    tables, account, parts = [*orders.values(), *filter(None, [items])], Account(), []
    if shared := options.columns.get("item_id"):
        # The two tables may call the item differently, so one of them is enough.
        naming = [table for table in tables if table.place(shared[0]) is not None]
        for table in tables if naming else []:
            forget_absent(table, options)
    products = Products(items) if items else None
    removed = []
    undone = []
    for part, table in orders.items():
        rows, others, cancelled = read_orders(table, options, account, products)
        undone.append(cancelled)
        removed.append(others)
        parts.append(rows.assign(split=part) if part else rows)
    found = products.frame(folder, account) if products else no_items()
    rows = pd.concat(parts, ignore_index=True)
    _count_removed(rows, pd.concat(removed), account)
    return RawData(
        rows,
        found,
        folder=folder.as_posix() if items else None,
        account=account,
        undone=pd.concat(undone),
    )


def _count_removed(kept: pd.DataFrame, removed: pd.DataFrame, account: Account) -> None:
    """Over all tables at once, because the parts of a split share their users and items."""
    if removed.empty:
        return
    sieve = Sieve(pd.concat([kept[["user_id", "item_id"]], removed], ignore_index=True))
    for step in removed["step"].unique():
        sieve.keep(step, sieve.rows["step"] != step)
    account.removed += sieve.removed
    named = pd.Index(removed["item_id"].dropna().unique())
    account.removed_items = named.difference(pd.Index(kept["item_id"].unique())).tolist()


def read_items_alone(items: Table | None, options: SourceOptions, folder: Path) -> pd.DataFrame:
    if items is None:
        return no_items()
    forget_absent(items, options)
    return Products(items).frame(folder, Account())


def forget_absent(table: Table, options: SourceOptions) -> None:
    """The name that dataset.columns gives the item may be the other table's."""
    name = options.columns.get("item_id")
    if name and table.mapped.get("item_id") is name and table.place(name[0]) is None:
        table.mapped = {role: x for role, x in table.mapped.items() if role != "item_id"}


def no_items() -> pd.DataFrame:
    return pd.DataFrame({"item_id": []}, dtype="str")
