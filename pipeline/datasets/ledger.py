"""What a model remembers of the orders: the rows that count, and the returns that net them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.datasets.events import Events
from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.returns import returned_at
from pipeline.datasets.shop import RETURNED_AT, Shop


class Ledger(NamedTuple):
    log: Events
    """Every row that shows interest, whether or not a filter would keep its user and its item."""
    returns: Events | None = None
    """Returns, and the purchases that they undid. Either may come again in a later export."""

    @classmethod
    def of(cls, shop: Shop, min_rating: float | None) -> "Ledger":
        return cls.netted(Events.of(entries_of(shop, min_rating)))

    @classmethod
    def netted(cls, entries: Events) -> "Ledger":
        table = entries.table
        if "is_return" not in table:
            return cls(entries)
        counts = ~table["is_return"] & np.isnan(returned_at(table, ["user", "item"]))
        log = replace(entries, table=table[counts].drop(columns="is_return").reset_index(drop=True))
        returns = replace(entries, guests=None).where(~counts).compact()
        return cls(log.compact(), returns if len(returns) else None)


def entries_of(shop: Shop, min_rating: float | None) -> pd.DataFrame:
    """The rows that show interest, and the returns. The lines of one moment become one row."""
    rows = shop.events
    parts = [rows[shows_interest(rows, min_rating)]]
    if "is_return" in rows:
        parts.append(rows[rows["is_return"]])
    return pd.concat(map(_one_for_each_moment, parts), ignore_index=True)


def shows_interest(rows: pd.DataFrame, min_rating: float | None) -> pd.Series:
    shows = ~rows.get("is_undone", pd.Series(False, rows.index))
    if RETURNED_AT in rows:
        shows &= rows[RETURNED_AT].isna()
    if "rating" in rows:
        shows &= ~(rows["rating"] < (min_rating or 0))
    return shows


def _one_for_each_moment(rows: pd.DataFrame) -> pd.DataFrame:
    is_first = ~is_repeat(rows, at_one_moment=True)
    if "quantity" in rows and not is_first.all():
        keys = [x for x in ("user_id", "item_id", "timestamp", "is_goal") if x in rows]
        lines = rows.groupby(keys, dropna=False, sort=False)["quantity"]
        rows = rows.assign(quantity=lines.transform("sum", min_count=1))
    return rows[is_first]
