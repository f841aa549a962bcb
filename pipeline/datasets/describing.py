"""Settle each item's title, text and picture."""

import re

import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.errors import UserError

# Signs of real markup, so that "sizes <M> and <L>" stays as it is.
_MARKUP = re.compile(r"(?i)</[a-z]\w*>|<(?:br|p|li|hr|img|span|div|a)[\s/>]|&#?\w+;")


def describe_items(
    items: pd.DataFrame, text_fields: list[str] | None, strip_html: bool = True
) -> pd.DataFrame:
    """`item_id, title, text, image`, with "" for what an item lacks."""
    described = items.reindex(columns=["item_id", "title", "description", "image"])
    described = described.astype("str").fillna("")
    if text_fields is None:
        text = described["description" if (described["description"] != "").any() else "title"]
    else:
        names = [plain_name(name) for name in text_fields]
        if unknown := [name for name in names if name not in items]:
            valid = ", ".join(items.columns.difference(["item_id", "image"])) or "none"
            raise UserError(f"dataset.text_fields: the items have no {unknown[0]}. Valid: {valid}")
        joined = [" ".join(filter(None, row)) for row in items[names].itertuples(index=False)]
        text = pd.Series(joined, items.index, dtype="str")
    title = described["title"]
    if strip_html:
        title, text = without_html(title), without_html(text)
    return described.assign(title=title, text=text.str.strip())[
        ["item_id", "title", "text", "image"]
    ]


def without_html(texts: pd.Series) -> pd.Series:
    return pd.Series([_plain(x) if _MARKUP.search(x) else x for x in texts], texts.index, "str")


def _plain(markup: str) -> str:
    from bs4 import BeautifulSoup  # Slow to import, and most text is plain.

    # The leading tag spares short texts a warning that they look like file names.
    return " ".join(BeautifulSoup(f"<p>{markup}", "lxml").get_text(" ").split())
