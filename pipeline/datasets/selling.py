"""Which products of a shop's table are on sale."""

import pandas as pd

_STATUSES = ("status", "productstatus", "poststatus", "state")
_NOT_SOLD = "draft|archived|private|pending|trash|inactive|disabled|discontinued|deleted|hidden"
_ON_FLAGS = ("published", "publishedononlinestore", "active", "isactive", "enabled")
_OFF_FLAGS = ("archived", "isarchived", "discontinued", "deleted", "isdeleted", "draft")
_YES = "1|true|yes|y"
# WooCommerce writes 0 for a private product, -1 for a draft and 2 for one that awaits review.
_NO = "0|'?-1|2|false|no|n"


def is_on_sale(items: pd.DataFrame) -> pd.Series:
    """`items` has the reader's plain column names. An empty cell holds nothing back."""
    is_off = pd.Series(False, items.index)
    for name in items.columns.intersection([*_STATUSES, *_ON_FLAGS, *_OFF_FLAGS]):
        cells = items[name]
        if name in _STATUSES:
            is_off |= cells.str.fullmatch(_NOT_SOLD, case=False)
        elif cells.str.fullmatch(f"|{_YES}|{_NO}", case=False).all():  # Not a year of publication.
            is_off |= cells.str.fullmatch(_NO if name in _ON_FLAGS else _YES, case=False)
    return ~is_off
