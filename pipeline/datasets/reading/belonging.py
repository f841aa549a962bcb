"""Whether a column of an order's line describes the product, and not its buyer."""

import re

import pandas as pd

from pipeline.datasets.columns import ITEMS, plain_name, words
from pipeline.datasets.reading.lines import is_products_name
from pipeline.datasets.reading.variants import GROUP

_AGREEMENT = 0.7
# So many items must have had two buyers, or in a small shop a quarter of them.
_FEWEST_ITEMS = 10
# Alone, these may be the buyer's.
_VAGUE = ("name", "text", "photo", "picture")


def has_products_role(column: str) -> bool:
    """By its name alone."""
    name = plain_name(words(column.rpartition(".")[2]))
    bare = re.sub("^(lineitem|product|item|article)", "", name)
    if is_products_name(column) or re.fullmatch(GROUP, name):
        return True
    roles = ("title", "description", "image", "audio")
    return name not in _VAGUE and any(ITEMS.ranks(role, [bare]) for role in roles)


def agrees_across_buyers(cells: pd.Series, items: pd.Series, buyers: pd.Series) -> bool | None:
    """None where too few items have had different buyers to show it."""
    lines = pd.DataFrame({"cell": cells, "item": items, "buyer": buyers}).dropna()
    lines = lines[lines["cell"] != ""].drop_duplicates(["item", "buyer"])
    if not has_shared_items(lines["item"], among=items.nunique()):
        return None
    return follows(lines["cell"], lines["item"])


def has_shared_items(items: pd.Series, among: int) -> bool:
    """`items` has a row for each pair of an item and a buyer."""
    return items[items.duplicated()].nunique() >= min(_FEWEST_ITEMS, among / 4)


def follows(cells: pd.Series, keys: pd.Series) -> bool:
    """Whether the cells of one key agree, and more than any two cells do."""
    before = cells.groupby(keys).shift().dropna()
    agreement = (before == cells[before.index]).mean()
    chance = (cells.value_counts(normalize=True) ** 2).sum()
    return bool(agreement >= max(_AGREEMENT, (1 + chance) / 2))
