"""Signs that a column is not what it was taken for."""

import re
from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.columns import words
from pipeline.datasets.moments import has_few_undated
from pipeline.datasets.shop import Shop

FEWEST_ROWS = 12
FEW_USERS = 3
_FEE = (
    r"postage|shipping|carriage|freight|delivery|handling|fees?|(sur)?charges?|commission|discount"
    r"|adjustment|rounding|tip|gratuity|deposit|tax|vat|versand\w*|porto|\w*gebuhr(en)?|rabatt"
    r"|pfand|livraison|envio|frete|spedizione|verzendkosten|remise|descuento"
)
_FEE_TITLE = rf"(\w+ ){{0,2}}({_FEE})( costs?)?|(frais|gastos|spese) d\w .*"
_MOST_FEES = 20
_REMEDY = "If that is the wrong column, name the right one in dataset.columns."


def doubts(shop: Shop) -> Iterator[str]:
    rows = shop.customers
    counts = {role: rows[f"{role}_id"].value_counts() for role in ("user", "item")}
    yield from _fees(counts["item"].index.to_series(), shop.products)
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


def _fees(ids: pd.Series, items: pd.DataFrame) -> Iterator[str]:
    """By their words, or as the few ids without a digit where all others have one."""
    titles = ids
    if "title" in items:
        titles = ids.map(items.set_index("item_id")["title"]).astype("str").fillna(ids)
    is_odd = ~ids.str.contains(r"\d")
    is_odd &= is_odd.mean() < 0.01
    is_short = ~titles.str.contains(r"\d{3}") & (titles.str.len() < 40)
    named = [x for x, title in titles[is_short].items() if re.fullmatch(_FEE_TITLE, words(title))]
    if found := ids[is_odd | ids.isin(named)].head(_MOST_FEES).tolist():
        shown = ", ".join(repr(titles[x][:40]) for x in found)
        yield (
            f"Warning: these look like postage or fees, and not like products: {shown}. To leave "
            f"them out, set dataset.exclude_items: {found}"
        )


def _some(by_id: pd.Series) -> str:
    return ", ".join(repr(x[:40]) for x in by_id.index[:3])
