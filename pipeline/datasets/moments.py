"""What rows' times say about their order, and what they leave open."""

import numpy as np
import pandas as pd

from pipeline.datasets.shop import times_of

# Up to this share of the rows may lack a time. They then count as older than all the others.
FEW_UNDATED = 0.1
_NEARLY_ALL = 0.95
# Strays are so few, and lie beyond a silence that is this long and far longer than the others.
_STRAY_SHARE = 0.01
_STRAY_MOMENTS = 100
_SILENCE = 14 * 86_400
_SILENCE_FACTOR = 3


def has_few_undated(undated: int, rows: int) -> bool:
    return undated <= FEW_UNDATED * rows


def clock_span(times: np.ndarray) -> tuple[float, float]:
    """The earliest and the latest time, apart from strays such as a mistyped year."""
    ordered = np.sort(times[~np.isnan(times)])
    if not len(ordered):
        return np.nan, np.nan
    return -_last_before_strays(-ordered[::-1]), _last_before_strays(ordered)


def _last_before_strays(ordered: np.ndarray) -> float:
    start = len(ordered) - 1 - max(1, int(_STRAY_SHARE * len(ordered)))
    silences = np.diff(ordered)
    usual = silences[len(ordered) // 2 : max(start, 0)]
    if not len(usual):
        return float(ordered[-1])
    breaks = np.flatnonzero(silences[start:] > max(_SILENCE, _SILENCE_FACTOR * usual.max()))
    for last in start + breaks:
        if np.count_nonzero(silences[last:]) <= _STRAY_MOMENTS:
            return float(ordered[last])
    return float(ordered[-1])


def stray_notice(times: np.ndarray) -> list[str]:
    """If one is due."""
    latest = clock_span(times)[1]
    if not len(strays := times[times > latest]):
        return []
    first, last = (
        np.datetime64(int(x), "s").astype("datetime64[D]") for x in (latest, strays.max())
    )
    return [
        f"Warning: {len(strays):,} rows are dated long after all the others, which end on {first}. "
        f"The last is of {last}. They count as the latest rows, but they move no clock."
    ]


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
