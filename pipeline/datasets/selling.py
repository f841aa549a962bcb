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
_NO = "0|-1|false|no|n"


def is_on_sale(products: pd.DataFrame) -> pd.Series:
    return products.get(ON_SALE, pd.Series("yes", products.index)) != "no"


def tells_what_is_on_sale(name: str, cells: pd.Series) -> bool:
    """`name` is a column's plain one. A year of publication tells nothing."""
    if name in _ON_FLAGS or name in _OFF_FLAGS:
        return bool(cells.str.fullmatch(f"|{_YES}|{_NO}", case=False).all())
    return name in _STATUSES


def holds_back(name: str, cells: pd.Series, declared: str | None) -> pd.Series:
    """`declared` is a format's own pattern for the column. An empty cell holds nothing back."""
    usual = f"{_NO}|{_NOT_SOLD}"
    if name in _STATUSES:
        usual = _NOT_SOLD
    elif name in _OFF_FLAGS:
        usual = _YES
    return cells.str.fullmatch(f"{declared}|{usual}" if declared else usual, case=False)
