"""The counts of a whole log from which `protocol: auto` decides. None of them is a score."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pipeline.datasets.columns import item_column
from pipeline.datasets.moments import has_few_undated
from pipeline.datasets.options import FilterOptions, SplitOptions
from pipeline.datasets.preparing import splitting
from pipeline.datasets.preparing.describing import inputs_of
from pipeline.datasets.preparing.filtering import core_mask, filtered
from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.shop import Shop, successes, times_of
from pipeline.datasets.values import PARTS
from pipeline.settings import Settings
from pipeline.settings.modalities import Modality

USUAL_CORE = FilterOptions().min_interactions


class Period(Settings):
    """The validation or the test part of a temporal split."""

    name: str
    start: str
    rows: int
    users: int
    returning: int
    """Its users who have a row before it."""


class Coverage(Settings):
    """What the items have of one modality."""

    has_columns: bool
    taken: int


class Shape(Settings):
    rows: int
    users: int
    items: int
    """Those that someone has taken."""
    untaken: int
    has_product_table: bool
    shares_no_item: bool
    """Whether there is an items table that names none of the log's items."""
    repeats: int
    """Rows whose user has taken the item at an earlier moment."""
    untimed: int
    moments: int
    labelled: dict[str, int]
    """If there is a split column: its rows for each part that is needed."""
    periods: list[Period]
    periods_without_repeats: list[Period]
    long_users: int
    """Those with a row for each of the three parts."""
    ordered_users: int
    """Those of them whose rows are not all of one moment."""
    core_items: int
    """How many the usual k-core would keep."""
    content: dict[str, Coverage]

    @property
    def is_dated(self) -> bool:
        return has_few_undated(self.untimed, self.rows)


def measure(
    shop: Shop, filters: FilterOptions, split: SplitOptions, modalities: Mapping[str, Modality]
) -> Shape:
    """Of the successes that pass the filters. A `test_share` of 0 stands for a fit with no test."""
    kept = filtered(shop, filters)
    rows = successes(kept.events).filter(["user_id", "item_id", "rating", "timestamp", "split"])
    firsts = rows[~is_repeat(rows)]
    # An item that was only viewed is in the catalogue anyway, so it is not untaken.
    taken = pd.Index(kept.events["item_id"].unique())
    first_times = _first_times(kept.customers)
    times = rows.get("timestamp", pd.Series(None, rows.index, float))
    is_long = firsts["user_id"].value_counts() >= len(PARTS)
    by_user = times.astype(float).groupby(rows["user_id"])
    is_ordered = by_user.max() > by_user.min()
    parts = PARTS if split.test_share else PARTS[:2]
    content = {}
    for name, modality in modalities.items():
        described = inputs_of(kept, name, modality, filters)["item_id"].unique()
        content[name] = Coverage(
            has_columns=all(item_column(x, list(shop.products)) for x in modality.columns),
            taken=len(taken.intersection(pd.Index(described))),
        )
    return Shape(
        rows=len(rows),
        users=len(is_long),
        items=kept.events["item_id"].nunique(),
        untaken=len(kept.items) - len(taken),
        has_product_table=shop.says_what_is_on_sale,
        shares_no_item=len(shop.products) > 0 and not shop.products["item_id"].isin(taken).any(),
        repeats=len(rows) - len(firsts),
        untimed=int(times.isna().sum()),
        moments=times.nunique(),
        labelled={x: int((rows["split"] == x).sum()) for x in parts} if "split" in rows else {},
        periods=_periods(rows, split, first_times),
        periods_without_repeats=_periods(firsts, split, first_times),
        long_users=int(is_long.sum()),
        ordered_users=int((is_long & is_ordered).sum()),
        core_items=firsts.loc[core_mask(firsts, USUAL_CORE), "item_id"].nunique(),
        content=content,
    )


def _first_times(rows: pd.DataFrame) -> pd.Series:
    """Of each user. Someone who has only looked before has a history too."""
    if "timestamp" not in rows:
        return pd.Series(dtype=float)
    return rows["timestamp"].astype(float).fillna(-np.inf).groupby(rows["user_id"]).min()


def _periods(rows: pd.DataFrame, split: SplitOptions, first_times: pd.Series) -> list[Period]:
    """By the shares alone: dates decide for a temporal split whatever these hold."""
    if not has_few_undated(int(np.isnan(times_of(rows)).sum()), len(rows)):
        return []
    by_shares = split.model_copy(update=dict.fromkeys(split.dates))
    labels = splitting.temporal(rows, by_shares)
    last = splitting.TEST if split.test_share else splitting.VALIDATION
    periods = []
    for label in range(splitting.VALIDATION, last + 1):
        own = rows[labels == label]
        users = own["user_id"].drop_duplicates()
        period = Period(
            name=PARTS[label],
            start=splitting.as_date(own["timestamp"].min()) if len(own) else "",
            rows=len(own),
            users=len(users),
            returning=int((first_times[users] < own["timestamp"].astype(float).min()).sum()),
        )
        periods.append(period)
    return periods
