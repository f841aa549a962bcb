"""Rows that another column takes back: a quantity, a status or a flag."""

import re
from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.datasets.ids import is_nothing
from pipeline.datasets.reading import content
from pipeline.datasets.reading.lines import over_orders
from pipeline.datasets.reading.meanings import (
    Meaning,
    is_return,
    meaning_of_status,
)
from pipeline.datasets.reading.table import Table
from pipeline.datasets.values import numbers, per_value
from pipeline.messages.errors import UserError

_QUANTITY = (
    "quantity qty lineitemquantity itemquantity quantityrefund qtyordered quantityordered "
    "menge anzahl quantite cantidad quantita quantidade aantal ilosc"
)
_NEGATIVE = r"[-−]\s?[\d.,]+|\([\d.,]+\)|[\d.,]+-"
_NOT_POSITIVE = rf"{_NEGATIVE}|0([.,]0*)?"
_STATUS = r"status|statut|estado|stato|^state$"
_TYPES = ("type", "transactiontype", "ordertype")
# A parcel that is pending has been paid for, and a lapsed member has still bought.
_OTHER_STATUS = r"fulfil|ship|deliver|versand|liefer|livraison|envio|customer|member|user|product"
_FLAGS = (
    "cancelledat canceledat cancelled canceled returned refunded isreturn isreturned iscancelled"
)
_DELIVERY = r"(fulfil+ment|ship(ping|ment)|delivery|liefer|versand)(status|state)"
_DELIVERED = r"fulfilled|delivered|shipped|geliefert|zugestellt|versendet"
# Where more rows than this say "returned", they may be loans.
_MOST_RETURNS = 1 / 3
_FEWEST_ROWS = 12

Marks = Iterator[tuple[str, pd.Series]]


def is_status_name(name: str) -> bool:
    return bool(re.search(_STATUS, name))


def undone_rows(table: Table, orders: pd.Series | None) -> Marks:
    """Each with the name of the step that removes them."""
    for place in table.consult("quantity", [*table.declared("quantity"), *table.called(_QUANTITY)]):
        yield Meaning.UNDONE.value, table.matches(place, _NOT_POSITIVE)
    for place in table.consult("status", table.declared("status") or _status_columns(table)):
        cells = over_orders(table.cells[place], orders)
        meanings = {x: meaning_of_status(x, table.format.meanings) for x in cells.unique()}
        undone, unpaid = (
            cells.isin([x for x in meanings if meanings[x] is meaning])
            for meaning in (Meaning.UNDONE, Meaning.UNPAID)
        )
        returned = [x for x in meanings if x.lower() == "returned"]
        _ask_about_loans(table, place, "status", cells.isin(returned))
        yield Meaning.UNDONE.value, undone
        yield (
            Meaning.UNPAID.value,
            unpaid & ~_is_delivered(table, orders) if unpaid.any() else unpaid,
        )
    for place in table.consult("cancelled", table.called(_FLAGS)):
        cells = table.cells[place]
        is_set = ~per_value(cells, is_nothing) & ~table.matches(place, f"{content.NO}|na")
        # Only a date is an order's own. A flag may be a single line's.
        dates = over_orders(cells.where(is_set & cells.str.contains(r"\d[-/.]\d"), ""), orders)
        if plain_name(table.header[place]).endswith("returned"):
            _ask_about_loans(table, place, "cancelled", is_set)
        yield Meaning.UNDONE.value, is_set | (dates != "")


def _ask_about_loans(table: Table, place: int, role: str, is_returned: pd.Series) -> None:
    is_settled = role in table.mapped or role in table.remembered or table.has_format
    if not is_settled and len(is_returned) >= _FEWEST_ROWS and is_returned.mean() > _MOST_RETURNS:
        name = table.header[place]
        raise UserError(
            f"{table.name}: {name} says that {is_returned.sum():,} of {len(is_returned):,} rows "
            f"were returned. If they count, as loans do, set dataset.columns to {{{role}: []}}. If "
            f"they are purchases that were undone, set it to {{{role}: {name}}}."
        )


def _is_delivered(table: Table, orders: pd.Series | None) -> pd.Series:
    """Such an order is paid on delivery, or later."""
    found = pd.Series(False, table.cells.index)
    for place, name in enumerate(table.header):
        if re.fullmatch(_DELIVERY, plain_name(name)):
            table.consulted[place] = "delivery"
            found |= over_orders(table.cells[place], orders).str.fullmatch(_DELIVERED, case=False)
    return found


def returns(table: Table, kinds: pd.Series | None) -> dict[str, pd.Series]:
    """After `undone_rows`: each line's `quantity`, and which lines take an earlier one back."""
    found = {"is_return": pd.Series(False, table.cells.index)}
    naming = [] if kinds is None else [kinds]
    for place, role in table.consulted.items():
        name = table.header[place]
        if role == "quantity":
            found["is_return"] |= table.matches(place, _NEGATIVE)
            found.setdefault("quantity", per_value(table.cells[place], _amounts))
        elif role == "cancelled" and plain_name(name) == "isreturn":
            found["is_return"] |= table.matches(place, content.YES)
        elif role == "status" and (
            plain_name(name) in _TYPES or table.layout.ranks("event", [name])
        ):
            naming.append(table.cells[place])
    for cells in naming:
        found["is_return"] |= cells.isin([*filter(is_return, cells.unique())])
    return found


def _amounts(cells: pd.Series) -> pd.Series:
    digits = cells.str.replace(r"[-−()\s]", "", regex=True)
    return numbers(digits.str.replace(r"^([1-9]\d{0,2}),(\d{3})$", r"\1\2", regex=True))


def _status_columns(table: Table) -> list[int]:
    """By their name, or because a few words fill them and one of those means cancelled."""
    found = []
    for place in table.free():
        name = plain_name(table.header[place])
        if re.search(_OTHER_STATUS, name):
            continue
        statuses = table.sample(place).unique()
        if len(statuses) > content.MOST_KINDS:
            continue
        is_named = name in _TYPES or (is_status_name(name) and name not in ("state", "estado"))
        is_few = len(statuses) < 12 and (table.filled(place) > 0.5 or is_status_name(name))
        if is_named or (is_few and Meaning.UNDONE in map(meaning_of_status, statuses)):
            found.append(place)
    return found
