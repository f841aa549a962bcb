"""The columns that name the customer and the item. A good name does not beat bad content."""

import re
from collections.abc import Mapping

import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import plain_name, words
from pipeline.datasets.ids import is_guest
from pipeline.datasets.reading import content
from pipeline.datasets.reading.lines import name_column, over_orders
from pipeline.datasets.reading.products import Products
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.timing import holds_times
from pipeline.datasets.values import per_value
from pipeline.messages.errors import UserError

_FEWEST_ROWS = 12
_FEWEST_IDS = 4
_LAST_RANK = 99
_CUSTOMERS_NAME = r"(user|customer|cust|client|member|buyer|borrower|patron|kunden)(full)?name"
# Many customers share one of these.
_NOBODYS = r"post(al)?code|zip|plz|price|amount|total|year|store|till|country|region"


def user_column(table: Table, orders: pd.Series | None, account: Account) -> pd.Series:
    found = table.candidates("user_id") or _users_by_content(table, account)
    return _chosen(table, "user_id", _sound(table, "user_id", found, orders, account), None)


def item_column(
    table: Table, orders: pd.Series | None, products: Products | None, account: Account
) -> pd.Series:
    found = table.candidates("item_id")
    if not table.is_decided("item_id"):
        if (name := name_column(table)) is not None:
            found.setdefault(name, _LAST_RANK)
        found = {n: rank for n, rank in found.items() if table.filled(n)} or found
        found = _without_line_numbers(table, found, orders)
        if products:
            found = _joining(table, found, products)
        # A line without an id is known by its name, so the name need not replace the ids.
        ids = {n: rank for n, rank in found.items() if n != name or rank == min(found.values())}
        found = _sound(table, "item_id", ids, None, account)
    return _chosen(table, "item_id", found, products)


def _chosen(
    table: Table, role: str, found: Mapping[int, int], products: Products | None
) -> pd.Series:
    def grouping(cells: pd.Series) -> pd.Series:
        return pd.Series(pd.factorize(products.owners(cells) if products else cells)[0])

    if (chosen := table.choose(role, found, grouping)) is None:
        raise table.lacks(role)
    return chosen


def _users_by_content(table: Table, account: Account) -> dict[int, int]:
    """Where no name tells. A first row with digits in every name is no header."""
    if table.has_no_header or len(table.cells) < _FEWEST_ROWS:
        return {}
    samples = {place: table.sample(place) for place in table.free()}
    found = [place for place, sample in samples.items() if content.are_emails(sample)]
    names = {place: plain_name(words(table.header[place])) for place in samples}
    found = found or [
        place
        for place, sample in samples.items()
        if re.fullmatch(_CUSTOMERS_NAME, names[place])
        or (
            content.are_codes(sample)
            and _FEWEST_IDS <= sample.nunique() < len(sample)
            and not re.search(_NOBODYS, names[place])
            and not holds_times(table, place)
        )
    ]
    if len(found) == 1:
        account.notes.append(
            f"Warning: no column is called a customer's id. {table.header[found[0]]} was taken, "
            "because it alone could be one. Confirm or mend that in dataset.columns, as "
            f"in {{user_id: {table.header[found[0]]}}}."
        )
    return dict.fromkeys(found, 0)


def _joining(table: Table, found: dict[int, int], products: Products) -> dict[int, int]:
    """Those that the items table knows. If it knows none, any column that it does know."""
    shares = {place: products.share_known(table.sample(place)) for place in found}
    if max(shares.values(), default=0) > 0:
        return {n: rank for n, rank in found.items() if shares[n] >= 0.5 * max(shares.values())}
    users = table.candidates("user_id")
    others = {
        place: table.sample(place).nunique()
        for place in table.free()
        if place not in users and products.share_known(table.sample(place)) > 0.5
        # Any small count, such as a quantity, is also among ids that start at 1.
        if not found or not table.sample(place).str.fullmatch(r"\d\d?").all()
    }
    return {n: 0 for n, count in others.items() if 2 * count > max(others.values())} or found


def _without_line_numbers(
    table: Table, found: dict[int, int], orders: pd.Series | None
) -> dict[int, int]:
    others = {n: rank for n, rank in found.items() if not _counts_lines(table, n, orders)}
    if found and not others and orders is not None and len(table.cells) >= _FEWEST_ROWS:
        name = table.header[next(iter(found))]
        raise UserError(
            f"{table.name}: {name} only counts each order's lines, so it names no item. Name the "
            "items' column in dataset.columns, as in {item_id: my_column}."
        )
    return others or found


def _counts_lines(table: Table, place: int, orders: pd.Series | None) -> bool:
    cells = table.head(place)
    if not cells.str.fullmatch(r"\d{1,3}").all() or cells.nunique() < 2:
        return False
    numbers = cells.astype(int)
    if orders is None:
        return bool(((numbers == 1) | (numbers.diff() == 1)).all() and (numbers == 1).sum() > 1)
    lines = numbers.groupby(orders.loc[numbers.index])
    return bool(((lines.min() == 1) & (lines.max() == lines.size())).mean() > 0.9)


def _sound(
    table: Table, role: str, found: dict[int, int], orders: pd.Series | None, account: Account
) -> dict[int, int]:
    """Without the columns whose content loses to another's."""
    if len(found) < 2 or len(table.cells) < _FEWEST_ROWS:
        return found
    measured = {place: _measure(table.cells[place], orders) for place in found}
    faults = {}
    for place, (filled, ids, occasions) in measured.items():
        for other_filled, other_ids, other_occasions in measured.values():
            # Fewer ids than these are tills or shops.
            repeats = max(_FEWEST_IDS, ids / 20) <= other_ids < other_occasions
            if filled < 0.5 and other_filled > 1.5 * filled and other_ids > ids:
                faults[place] = "is mostly empty"
            elif ids == occasions and other_filled >= filled and repeats:
                faults[place] = "is unique to each order or row"
    sound = {place: rank for place, rank in found.items() if place not in faults} or found
    best = min(sound, key=lambda place: sound[place])
    for place, fault in faults.items():
        if place not in sound and found[place] <= sound[best]:
            account.notes.append(
                f"{table.label}: {table.header[place]} {fault}, so {table.header[best]} is "
                f"{role}. dataset.columns can name another column."
            )
    return sound


def _measure(cells: pd.Series, orders: pd.Series | None) -> tuple[float, int, int]:
    """The share of cells with an id, how many ids they hold, and on how many orders or rows."""
    cells = over_orders(cells, orders)
    has_id = ~per_value(cells, lambda distinct: is_guest(distinct) | (distinct == "0"))
    occasions = int(has_id.sum())
    if orders is not None:
        occasions = orders[has_id].nunique() + int(orders[has_id].isna().sum())
    return float(has_id.mean()), cells[has_id].nunique(), occasions
