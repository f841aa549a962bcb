"""Which products of a shop's table are on sale."""

import pandas as pd

# The products' column that holds the verdict, as yes or no. No plain name has an underscore.
ON_SALE = "on_sale"

_STATUSES = [
    "status",
    "productstatus",
    "poststatus",
    "state",
    "visibility",
    "visibilityincatalog",
    "visibilityincatalogue",
    "catalogvisibility",
]
_NOT_SOLD = (
    "draft|archived|private|pending|trash|inactive|disabled|discontinued|deleted|hidden|unlisted"
    "|unpublished|future|not visible.*"
)
_ON_FLAGS = [
    "published",
    "ispublished",
    "publishedononlinestore",
    "active",
    "isactive",
    "enabled",
    "isenabled",
    "productonline",
    "visible",
    "isvisible",
]
_OFF_FLAGS = [
    "archived",
    "isarchived",
    "discontinued",
    "deleted",
    "isdeleted",
    "draft",
    "hidden",
    "ishidden",
    "disabled",
]
_YES = "1|true|yes|y"
# WooCommerce writes 0 for a private product, -1 for a draft and 2 for one that awaits review.
# Magento writes 2 for a disabled one.
_NO = "0|'?-1|2|false|no|n"


def is_on_sale(products: pd.DataFrame) -> pd.Series:
    return products.get(ON_SALE, pd.Series("yes", products.index)) != "no"


def tells_what_is_on_sale(name: str, cells: pd.Series) -> bool:
    """`name` is a column's plain one. A year of publication tells nothing."""
    if name in _ON_FLAGS or name in _OFF_FLAGS:
        return bool(cells.str.fullmatch(f"|{_YES}|{_NO}", case=False).all())
    return name in _STATUSES


def holds_back(name: str, cells: pd.Series) -> pd.Series:
    """By such a column, or by one that the user named. An empty cell holds nothing back."""
    if name in _STATUSES:
        return cells.str.fullmatch(_NOT_SOLD, case=False)
    return cells.str.fullmatch(_YES if name in _OFF_FLAGS else f"{_NO}|{_NOT_SOLD}", case=False)
