"""Rows that another column takes back: a quantity, a status or a flag."""

import re
from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.columns import plain_name, words
from pipeline.datasets.ids import is_nothing
from pipeline.datasets.reading import content
from pipeline.datasets.reading.lines import over_orders
from pipeline.datasets.reading.meanings import (
    Meaning,
    is_return,
    meaning_of_kind,
    meaning_of_status,
)
from pipeline.datasets.reading.table import Table
from pipeline.datasets.values import numbers, per_value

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
_CLICKS = r"(is |was |has )?(click(ed)?|geklickt)"
_LIKES = r"(is )?(liked?|thumbs up)"

Marks = Iterator[tuple[str, pd.Series]]


def is_status_name(name: str) -> bool:
    return bool(re.search(_STATUS, name))


def undone_rows(table: Table, orders: pd.Series | None) -> Marks:
    """Each with the name of the step that removes them."""
    for place in table.consult("quantity", table.called(_QUANTITY)):
        yield Meaning.UNDONE.value, table.matches(place, _NOT_POSITIVE)
    for place in table.consult("status", _status_columns(table)):
        cells = over_orders(table.cells[place], orders)
        meanings = {status: meaning_of_status(status) for status in cells.unique()}
        for meaning in (Meaning.UNDONE, Meaning.UNPAID):
            yield meaning.value, cells.isin([x for x in meanings if meanings[x] is meaning])
    for place in table.consult("cancelled", table.called(_FLAGS)):
        cells = table.cells[place]
        is_set = ~per_value(cells, is_nothing) & ~table.matches(place, f"{content.NO}|na")
        # Only a date is an order's own. A flag may be a single line's.
        dates = over_orders(cells.where(is_set & cells.str.contains(r"\d[-/.]\d"), ""), orders)
        yield Meaning.UNDONE.value, is_set | (dates != "")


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


def unwanted_rows(table: Table) -> Marks:
    """A log of impressions marks the clicks. Where it does, a click without a like still counts."""
    flags = {n: table.header[n] for n in table.free() if content.are_flags(table.sample(n))}
    positive = [
        place
        for place, name in flags.items()
        if meaning_of_kind(name) in (Meaning.PURCHASE, Meaning.INTEREST)
    ]
    clicks, likes = (
        [place for place, name in flags.items() if re.fullmatch(pattern, words(name))]
        for pattern in (_CLICKS, _LIKES)
    )
    for place in table.consult("response", (clicks or likes)[:1]):
        is_unwanted = table.matches(place, content.NO)
        for other in positive:
            is_unwanted &= ~table.matches(other, content.YES)
        yield (Meaning.IMPRESSION if place in clicks else Meaning.REFUSAL).value, is_unwanted
