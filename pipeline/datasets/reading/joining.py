"""A table of interactions and one of items, read together."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from pipeline.datasets.accounts import Account, Counts
from pipeline.datasets.ids import canonical_id
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.baskets import unfolded
from pipeline.datasets.reading.fees import fees_among
from pipeline.datasets.reading.formats import known_formats
from pipeline.datasets.reading.formats.base import Format
from pipeline.datasets.reading.orders import Orders, read_orders
from pipeline.datasets.reading.products import Products
from pipeline.datasets.reading.table import Table, examples
from pipeline.datasets.reading.unused import tell_unused
from pipeline.datasets.reading.wide import items_in
from pipeline.datasets.shop import Shop, customers_rows, joined
from pipeline.datasets.values import is_among

_MOST_NAMED = 12


def read_shop(
    orders: Mapping[str | None, Table],
    items: Table | None,
    options: SourceOptions,
    folder: Path,
    is_wide: bool = False,
) -> Shop:
    """`orders` has a table for each part of a split, or one under None. Paths start at `folder`.

    `is_wide` says that the user has named the one table of orders for the items too.
    """
    account = Account()
    known = _format([*orders.values(), *filter(None, [items])], options, account)
    for table in orders.values():
        table.format = table.format if table.has_format else known
    orders = {part: unfolded(table) for part, table in orders.items()}
    tables = [*orders.values(), *filter(None, [items])]
    if shared := options.columns.get("item_id"):
        # The two tables may call the item differently, so one of them is enough.
        naming = [table for table in tables if table.place(shared[0]) is not None]
        for table in tables if naming else []:
            forget_absent(table, options)
    products = Products(items) if items else None
    parts: dict[str | None, Orders] = {}
    for part, table in orders.items():
        parts[part] = read_orders(table, options, account, products)
        table.tell(account)
    pa.default_memory_pool().release_unused()  # Or a large log's working copies keep their room.
    from_orders = None
    if not items and None in orders:
        from_orders = items_in(orders[None], parts[None], options, account, is_asked=is_wide)
    if from_orders:
        products = Products(from_orders)
        if len(variants := products.variants()):
            parts[None] = parts[None].under_products(variants)
    found = no_items()
    if products and not from_orders:
        products.read_listing_dates(options, account)
    if products:
        found = products.frame(folder, account)
    fees = [] if options.keep_fees else _fees(parts, found, options, account)
    parts = {part: x.without_fees(fees) for part, x in parts.items()}
    found = _without_barred(found, [*options.exclude_items, *fees], account)
    if from_orders:
        account.settled["items_from_orders"] = True
        _forget_second_ids(account)
    details = account.settled["details"] if from_orders else ()
    tell_unused(next(iter(orders.values())), account, details)
    if products:
        tell_unused(products.table, account)
    labelled = [
        x.rows if part is None or "split" in x.rows else x.rows.assign(split=part)
        for part, x in parts.items()
    ]
    rows = joined(labelled)
    if len(found) and not is_among(found["item_id"], rows["item_id"]).any():
        account.notes.append(
            "Warning: the two tables share no item. The interactions have "
            f"{examples(rows['item_id'])}, and the items have {examples(found['item_id'])}. "
            "Name the columns that match in dataset.columns and dataset.items_columns."
        )
    _count_removed(customers_rows(rows), pd.concat([x.removed for x in parts.values()]), account)
    return Shop(
        events=rows,
        products=found,
        folder=folder.as_posix() if products else None,
        account=account,
        is_one_table=from_orders is not None,
        numbers_items=known.numbers_items,
    )


def _format(tables: list[Table], options: SourceOptions, account: Account) -> Format:
    """That of the first table that has one, or else that of an earlier reading."""
    found = [table.format for table in tables if table.has_format]
    found += [x for x in known_formats() if x.name == options.settled.format]
    if not found:
        return Format()
    account.settled["format"] = found[0].name
    account.notes.append(f"The tables are read in the format {found[0].name}.")
    return found[0]


def _forget_second_ids(account: Account) -> None:
    """Items that come from the log have no column of ids but the log's."""
    _, second = [role for role in account.roles if role["role"] == "item_id"]
    account.roles = [role for role in account.roles if role is not second]


def _fees(
    parts: Mapping[str | None, Orders],
    items: pd.DataFrame,
    options: SourceOptions,
    account: Account,
) -> list[str]:
    """An item without a title goes by its id. A small export may not show what a whole one did."""
    sold = pd.concat([x.rows["item_id"].drop_duplicates() for x in parts.values()])
    titles = pd.concat([sold, items["item_id"]]).drop_duplicates()
    titles.index = pd.Index(titles)
    if "title" in items:
        titles.update(items[items["title"] != ""].set_index("item_id")["title"])
    if len(fees := fees_among(titles)):
        account.notes.append(
            f"Left out as postage or fees: {', '.join(map(repr, fees[:_MOST_NAMED]))}. To count "
            "them as products, set dataset.keep_fees to true."
        )
    account.settled["fees"] = sorted({*options.settled.fees, *fees.index})
    return account.settled["fees"]


def _without_barred(items: pd.DataFrame, ids: list[str], account: Account) -> pd.DataFrame:
    account.barred_items = [*map(canonical_id, ids)]
    is_barred = items["item_id"].isin(account.barred_items)
    account.excluded_items = items.loc[is_barred, "item_id"].tolist()
    return items[~is_barred].reset_index(drop=True)


def _count_removed(kept: pd.DataFrame, removed: pd.DataFrame, account: Account) -> None:
    """Over all tables at once, because the parts of a split share their users and items."""
    if removed.empty:
        return
    steps = pd.Categorical(removed["step"], removed["step"].unique())
    gone = {}
    for role in ("user_id", "item_id"):
        is_gone = (removed[role].notna() & ~is_among(removed[role], kept[role])).to_numpy()
        # A user or an item goes with its last row.
        gone[role] = pd.Series(steps.codes[is_gone]).groupby(removed[role].array[is_gone]).max()
    for number, step in enumerate(steps.categories):
        users, items = (int((last == number).sum()) for last in gone.values())
        rows = int((steps.codes == number).sum())
        account.removed.append(Counts(step=step, users=users, items=items, rows=rows))
    account.removed_items = gone["item_id"].index.tolist()


def read_items_alone(items: Table | None, options: SourceOptions, folder: Path) -> pd.DataFrame:
    if items is None:
        return no_items()
    forget_absent(items, options)
    barred = [*options.exclude_items, *options.settled.fees]
    return _without_barred(Products(items).frame(folder, Account()), barred, Account())


def forget_absent(table: Table, options: SourceOptions) -> None:
    """The name that dataset.columns gives the item may be the other table's."""
    name = options.columns.get("item_id")
    if name and table.mapped.get("item_id") is name and table.place(name[0]) is None:
        table.mapped = {role: x for role, x in table.mapped.items() if role != "item_id"}


def no_items() -> pd.DataFrame:
    return pd.DataFrame({"item_id": []}, dtype="str")
