"""Rows that say again what another row says."""

import numpy as np
import pandas as pd

from pipeline.datasets.values import PARTS


def is_repeat(rows: pd.DataFrame, at_one_moment: bool = False) -> pd.Series:
    """Of a pair's rows the earliest part's stays, then the earliest, then the best rated.

    A row that is no success repeats only one of its own kind and moment. Guests are many people,
    so their rows repeat nothing.
    """
    keys = {"split": True, "timestamp": True, "rating": False}
    keys = {key: ascending for key, ascending in keys.items() if key in rows}
    # Few rows share their pair, so only those are looked at further.
    is_shared = _is_shared(_groups([rows["user_id"], rows["item_id"]]))
    places = np.flatnonzero(is_shared & rows["user_id"].notna().to_numpy())
    repeated = rows.iloc[places].set_axis(places)
    groups = _groups(_identity(repeated, at_one_moment))
    repeated = repeated[list(keys)].assign(group=groups)[_is_shared(groups)]
    if "split" in keys:
        repeated["split"] = pd.Index(PARTS).get_indexer(repeated["split"])
    if "timestamp" in keys:  # A row without a time is old.
        repeated["timestamp"] = repeated["timestamp"].astype(float).fillna(-np.inf)
    if keys:
        repeated = repeated.sort_values(list(keys), ascending=list(keys.values()), kind="stable")
    found = np.zeros(len(rows), bool)
    found[repeated.index[repeated["group"].duplicated()]] = True
    return pd.Series(found, rows.index)


def _identity(rows: pd.DataFrame, at_one_moment: bool) -> list[pd.Series]:
    """The columns in which rows agree if they repeat each other."""
    columns = [rows["user_id"], rows["item_id"]]
    if "is_goal" in rows:
        # Rows from a table without kinds are successes.
        is_context = rows["is_goal"].eq(False)
        columns.append(rows["event"].where(is_context) if "event" in rows else is_context)
        if "timestamp" in rows and not at_one_moment:
            columns.append(rows["timestamp"].where(is_context))
    if "timestamp" in rows and at_one_moment:
        columns.append(rows["timestamp"])
    return columns


def _groups(columns: list[pd.Series]) -> np.ndarray:
    """A number that rows share if they agree in these columns."""
    groups = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        if groups.max(initial=0) >= 2**62 // (len(distinct) + 1):
            groups = pd.factorize(groups)[0]
        groups *= len(distinct) + 1
        groups += codes + 1
    return groups


def _is_shared(groups: np.ndarray) -> np.ndarray:
    ordered = np.sort(groups)
    return pd.Series(groups, copy=False).isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy()
