"""The way from the tables to the filtered shop, in counts and notes."""

from collections.abc import Sequence

import pandas as pd
from tabulate import tabulate

from pipeline.datasets.accounts import (
    Counts,
    ItemChange,
    counts,
    from_read_to_left,
    is_guests_step,
    up_to_catalogue,
)
from pipeline.datasets.preparing.doubts import doubts
from pipeline.datasets.shop import Shop


def as_text(read: Shop, kept: Shop) -> str:
    steps = kept.account.removed
    removed = [{**row, "step": _fate(row["step"])} for row in steps if row["rows"]]
    lines = from_read_to_left(removed, left=counts("left", kept.customers))
    blocks = [tabulate(lines, "keys", intfmt=",")]
    if changes := item_changes(items_read(read), steps, items_without_rows(kept)):
        blocks.append(tabulate(up_to_catalogue(changes), "keys", intfmt=","))
    if said := notes(read, kept):
        blocks.append("\n".join(said))
    return "\n\n".join(blocks)


def _fate(step: str) -> str:
    return f"never scored: {step}" if is_guests_step(step) else f"removed: {step}"


def notes(read: Shop, kept: Shop) -> list[str]:
    said = [*kept.account.notes, *doubts(read)]
    absent = kept.items.difference(pd.Index(kept.products["item_id"]))
    if kept.says_what_is_on_sale and len(absent):
        said.append(
            f"Items that are not in the items table: {len(absent):,}. They count in histories, "
            "but they are not on sale, so only a benchmark's protocol lists them. To list one, "
            "give it a row there."
        )
    rows = kept.customers
    if "rating" in rows and (zeros := int((rows["rating"] == 0).sum())):
        said.append(
            f"Rows with a rating of 0, which count as interactions: {zeros:,}. "
            "dataset.min_rating can drop them."
        )
    return said


def item_changes(
    opening: Sequence[ItemChange], removed: Sequence[Counts], closing: Sequence[ItemChange]
) -> list[ItemChange]:
    """From the rows of the items table to the catalogue. Without that table it is empty."""
    if not opening:
        return []
    steps = [ItemChange(step=x["step"], items=-x["items"]) for x in removed]
    return [x for x in (*opening, *steps, *closing) if x["items"]]


def items_read(shop: Shop) -> list[ItemChange]:
    """It leads to the log's items, so that each step removes as many in both accounts."""
    if shop.products.empty:
        return []
    account = shop.account
    excluded = pd.Index(account.excluded_items, dtype="str")
    listed = pd.Index(shop.products["item_id"]).append(excluded)
    taken = pd.Index(shop.customers["item_id"].unique())
    read = taken.append(pd.Index(account.removed_items, dtype="str"))
    rows = len(listed) + account.unnamed_item_rows + account.merged_item_rows
    changes = {
        "read from the items table": rows,
        "rows that name no item": -account.unnamed_item_rows,
        "variants and repeated rows": -account.merged_item_rows,
        "items that nobody has taken": -len(listed.difference(read)),
        "items that only the interactions name": len(read.difference(listed)),
    }
    return [ItemChange(step=step, items=count) for step, count in changes.items()]


def items_without_rows(kept: Shop) -> list[ItemChange]:
    """Those of the catalogue that no customer has a row with."""
    taken = kept.customers["item_id"].nunique()
    sold = kept.events["item_id"].nunique()
    return [
        ItemChange(step="items that only guests bought", items=sold - taken),
        ItemChange(
            step="untaken items, kept by dataset.keep_untaken", items=len(kept.items) - sold
        ),
    ]
