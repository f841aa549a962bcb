"""What rows' times say about their order, and what they leave open."""

import numpy as np
import pandas as pd

from pipeline.datasets.shop import times_of

# Up to this share of the rows may lack a time. They then count as older than all the others.
FEW_UNDATED = 0.1
_NEARLY_ALL = 0.95


def has_few_undated(undated: int, rows: int) -> bool:
    return undated <= FEW_UNDATED * rows


def lots(rows: pd.DataFrame) -> np.ndarray:
    """Rows of one moment have no order. Where one is needed, these numbers draw it.

    Neither a file's order nor an id's spelling shows in them, and each moment has a new draw.
    """
    keys = rows.filter(["user_id", "item_id", "event"]).assign(timestamp=times_of(rows))
    return pd.util.hash_pandas_object(keys, index=False).to_numpy()


def are_later(rows: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Whether nearly all of these rows come after their users' other rows."""
    times = pd.Series(times_of(others))
    if not has_few_undated(int(times.isna().sum()), len(times)) or times.nunique() < 2:
        return False
    latest = times.groupby(others["user_id"].array).max()
    before = latest.reindex(rows["user_id"]).to_numpy()
    is_known = ~np.isnan(before)
    is_later = times_of(rows)[is_known] >= before[is_known]
    return bool(is_later.sum() > _NEARLY_ALL * is_known.sum())
