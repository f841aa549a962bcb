"""Signs that a column is not what it was taken for."""

from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.moments import has_few_undated, stray_notice
from pipeline.datasets.shop import Shop, times_of

FEWEST_ROWS = 12
FEW_USERS = 3
_REMEDY = "If that is the wrong column, name the right one in dataset.columns."


def doubts(shop: Shop) -> Iterator[str]:
    rows = shop.customers
    counts = {role: rows[f"{role}_id"].value_counts() for role in ("user", "item")}
    yield from stray_notice(times_of(rows))
    undated = int(rows["timestamp"].isna().sum()) if "timestamp" in rows else 0
    if undated and has_few_undated(undated, len(rows)):
        yield (
            f"Warning: {undated:,} of {len(rows):,} rows have no date. They count as older than "
            "all the others, so a split by time never scores them."
        )
    if len(rows) < FEWEST_ROWS:
        return
    for role, found in counts.items():
        if found.iloc[0] == 1:
            yield (
                f"Warning: no {role} id ever repeats, so {_some(found)} may number rows or orders. "
                f"{_REMEDY}"
            )
    users = counts["user"]
    has_orders = "order_id" in rows and not rows["order_id"].hasnans and users.iloc[0] > 1
    if has_orders and rows["order_id"].nunique() == len(users) >= FEWEST_ROWS:
        yield f"Warning: no user has a second order, so user_id may number orders. {_REMEDY}"
    few = users.head(FEW_USERS)
    if (share := few.sum() / len(rows)) > min(0.9, 0.3 + 2 * FEW_USERS / len(users)):
        yield (
            f"Warning: a few users, {_some(few)}, own {share:.0%} of the rows. They may be tills, "
            f"shops or guests. {_REMEDY} To leave some out, list them in dataset.guests."
        )
    if len(counts["item"]) <= FEW_USERS:
        yield f"Warning: the only items are {_some(counts['item'])}. {_REMEDY}"


def _some(by_id: pd.Series) -> str:
    return ", ".join(repr(x[:40]) for x in by_id.index[:3])
