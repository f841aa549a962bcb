"""The columns that say when a row happened."""

import re

import pandas as pd

from pipeline.datasets.columns import names_an_id, plain_name
from pipeline.datasets.reading import content
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.times import is_time_of_day, timestamps
from pipeline.messages.errors import UserError

_CLOCKS = "time ordertime purchasetime transactiontime timeofday hour"
_OF_THE_ROW = r"order|event|purchase|creat|invoice|transaction|bestell|kauf|commande|pedido"
_OF_SOMETHING_ELSE = (
    r"birth|dob|geburt|naissance|nacimiento|signup|regist|joined|since|release|publish|launch"
    r"|ship|deliver|liefer|versand|livraison|cancel|refund|return|expir|due|update|modif|export"
)


def time_columns(table: Table) -> dict[str, pd.Series]:
    """The date, and the time of day where that has a column of its own."""
    found = table.candidates("timestamp")
    named = table.mapped.get("timestamp", ())
    clocks = [place for place in table.free() if _is_clock(table, place)]
    if len(named) > 1:
        if (place := table.place(named[1])) is None:
            raise table.lacks("timestamp", named[1])
        clocks = [place]
    dates = {place: rank for place, rank in found.items() if place not in clocks}
    if not table.is_decided("timestamp"):
        if not any(table.filled(place) >= 0.5 for place in dates):
            dates = _by_content(table) or dates
        dates = _finest(table, dates)
    if (cells := table.choose("timestamp", dates or found)) is None:
        return {}
    if not dates or not clocks:
        return {"timestamp": cells}
    has_own_clock = cells.str.contains(r"\d:[1-5]\d|[1-9]\d?:\d\d:|:0[1-9]|^\d{9,}").any()
    if has_own_clock and len(named) < 2:
        return {"timestamp": cells}
    table.taken["timestamp"].append(clocks[0])
    return {"timestamp": cells, "clock": table.cells[clocks[0]]}


def holds_times(table: Table, place: int) -> bool:
    sample = table.sample(place)
    name = table.header[place]
    if table.layout.resembles("timestamp", name):
        return content.are_dates(sample) or content.could_be_times(sample)
    return content.are_dates(sample) or (content.are_unix_times(sample) and not names_an_id(name))


def _is_clock(table: Table, place: int) -> bool:
    """Under another name it takes a colon, and hours of two digits, unlike a song's length."""
    sample = table.sample(place)
    name = plain_name(table.header[place])
    if name in _CLOCKS.split():
        return is_time_of_day(sample)
    if re.search(rf"{_OF_SOMETHING_ELSE}|dur|dauer|length|watch|play|spent|zone", name):
        return False
    return len(sample) > 0 and bool(sample.str.fullmatch(r"([01]\d|2[0-3])(:[0-5]\d){1,2}").all())


def _by_content(table: Table) -> dict[int, int]:
    found = {}
    for place in table.free():
        name = plain_name(table.header[place])
        if re.search(_OF_SOMETHING_ELSE, name) or table.filled(place) < 0.2:
            continue
        if holds_times(table, place):
            found[place] = 0 if re.search(_OF_THE_ROW, name) else 1
    # A date that never changes for a customer or an item is theirs, and not the row's.
    for role in ("user_id", "item_id"):
        keys = table.head(table.taken[role][0])
        for place in found:
            if content.agreement(table.head(place), keys) == 1:
                found[place] += 2
    return found


def _finest(table: Table, dates: dict[int, int]) -> dict[int, int]:
    """Of columns that tell the same days, the one with the time of day."""
    best = [place for place, rank in dates.items() if rank == min(dates.values())]
    if len(best) < 2:
        return dates
    try:
        times = pd.DataFrame({n: timestamps(table.head(n), table.name, None) for n in best})
    except UserError:
        return dates
    if ((times.max(axis=1) - times.min(axis=1)) > 1.5 * 86_400).any():
        return dates
    return {max(best, key=lambda place: (times[place] % 86_400 > 0).sum()): 0}
