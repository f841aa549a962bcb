"""A return undoes its customer's earlier purchases of that item, by quantity."""

from itertools import groupby

import numpy as np
import pandas as pd


def returned_at(rows: pd.DataFrame, pair: list[str]) -> np.ndarray:
    """For each row, when the last of it came back, or NaN. `pair` names the two id columns.

    No row changes what was true before it, so the tables at any date agree with this.
    """
    found = np.full(len(rows), np.nan)
    if "is_return" not in rows:
        return found
    own = rows.reindex(columns=[*pair, "timestamp", "quantity", "is_return"])
    own = own.astype({"timestamp": float, "quantity": float}).assign(place=range(len(rows)))
    own = own[rows["is_return"] | rows.get("is_goal", True)]
    own = own.merge(own.loc[own["is_return"], pair].dropna().drop_duplicates())
    own["timestamp"] = own["timestamp"].fillna(-np.inf)
    own["pair"] = own.groupby(pair).ngroup()
    own = own.sort_values(["pair", "timestamp", "is_return"], kind="stable")
    columns = ["pair", "place", "timestamp", "quantity", "is_return"]
    lines = zip(*(own[x].tolist() for x in columns), strict=True)
    for _, of_pair in groupby(lines, key=lambda line: line[0]):
        kept: list[tuple[int, float]] = []
        for _, place, time, quantity, is_return in of_pair:
            if is_return:
                found[_take_back(kept, quantity)] = time
            else:
                kept.append((place, quantity))
    return found


def _take_back(kept: list[tuple[int, float]], quantity: float) -> list[int]:
    """The latest purchases go first. Where either quantity is unknown, exactly one goes."""
    undone = []
    while kept:
        place, bought = kept.pop()
        if bought > quantity and not np.isclose(bought, quantity):
            kept.append((place, bought - quantity))
            break
        undone.append(place)
        quantity -= bought
        if np.isnan(quantity) or np.isclose(quantity, 0):
            break
    return undone
