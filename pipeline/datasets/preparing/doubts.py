"""Signs that a column is not what it was taken for."""

from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.raw import RawData

FEWEST_ROWS, FEW_USERS = 12, 3
_REMEDY = "If that is the wrong column, name the right one in dataset.columns."


def doubts(raw: RawData) -> Iterator[str]:
    rows = raw.interactions
    counts = {role: rows[f"{role}_id"].value_counts() for role in ("user", "item")}
    if len(raw.items) and not raw.items["item_id"].isin(counts["item"].index).any():
        yield (
            "Warning: the two tables share no item. The interactions have "
            f"{_some(counts['item'])}, and the items have {_some(raw.items.set_index('item_id'))}. "
            "Name the columns that match in dataset.columns and dataset.items_columns."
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
    few = users.head(FEW_USERS)
    if (share := few.sum() / len(rows)) > min(0.9, 0.3 + 2 * FEW_USERS / len(users)):
        yield (
            f"Warning: a few users, {_some(few)}, own {share:.0%} of the rows. They may be tills, "
            f"shops or guests. {_REMEDY} To leave some out, list them in dataset.guests."
        )
    if len(counts["item"]) <= FEW_USERS:
        yield f"Warning: the only items are {_some(counts['item'])}. {_REMEDY}"


def _some(by_id: pd.Series | pd.DataFrame) -> str:
    return ", ".join(repr(x[:40]) for x in by_id.index[:3])
