"""A shop whose rows are dealt into parts, and what a fit may know before each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.datasets.options import FilterOptions, SplitOptions
from pipeline.datasets.preparing import splitting
from pipeline.datasets.preparing.filtering import cored, screened, stocked
from pipeline.datasets.preparing.splitting import TEST, TRAIN, VALIDATION
from pipeline.datasets.shop import RETURNED_AT, Shop, is_success, times_of
from pipeline.datasets.values import PARTS

_LABELS = ["part", "is_kept"]


@dataclass(frozen=True)
class Split:
    shop: Shop
    """Each event has its `part`: TRAIN, VALIDATION, TEST, and one more for each further window.
    `is_kept` says whether it passes the filters when they see all rows."""
    starts: Sequence[float] = ()
    """Where one cut in time holds for all users: when each part after the first begins."""
    catches_up: bool = False
    """Whether a model is fitted again with the validation rows before its test."""

    @classmethod
    def of(
        cls, shop: Shop, filters: FilterOptions, options: SplitOptions, fixes_items: bool = False
    ) -> "Split":
        """With a `test_share` of 0, only a date or a label makes a row a test row.

        `fixes_items` is for benchmarks, whose models know the held-out rows' items beforehand.
        """
        shop = screened(shop, filters)
        kept = cored(shop, filters)
        if options.method == "temporal":
            starts = splitting.starts_in_time(kept.events, options)
            # A row without a time is old.
            times = np.nan_to_num(times_of(shop.events), nan=-np.inf)
            is_kept = shop.events.index.isin(kept.events.index)
            events = shop.events.assign(part=np.digitize(times, starts), is_kept=is_kept)
            return cls(_labelled(shop, events), starts, options.catches_up)
        events = kept.events
        draws_validation = options.method == "given" and splitting.lacks_validation(events)
        if draws_validation:
            events = splitting.with_validation(events, options)
        events = events.assign(part=splitting.parts(events, options), is_kept=True)
        if fixes_items:
            kept = replace(kept, fixed_items=stocked(kept, filters).items)
        return cls(_labelled(kept, events), catches_up=options.catches_up or draws_validation)

    @property
    def windows(self) -> int:
        return max(1, len(self.starts) - 1)

    def before(self, part: int) -> Shop:
        """All that a fit may know when this part is to judge it."""
        events = self.shop.events
        if self.starts:
            return replace(self.shop, events=events.drop(columns=_LABELS)).as_of(
                self.starts[part - 1]
            )
        return replace(self.shop, events=events[events["part"] < part].drop(columns=_LABELS))

    def held_out(self, part: int) -> pd.DataFrame:
        """The rows of this part that are scored."""
        events = self.shop.events
        is_scored = (events["part"] == part) & events["is_kept"] & is_success(events)
        return _bare(events[is_scored])

    def unscored(self) -> pd.DataFrame:
        """The customers' views and other signs of interest that lie outside the training part."""
        events = self.shop.events
        is_held_out = (events["part"] != TRAIN) & events["is_kept"] & events["user_id"].notna()
        return _bare(events[is_held_out & ~is_success(events)])

    def without_last_window(self) -> "Split":
        """It holds no row that tests the last fit."""
        last = VALIDATION + self.windows
        shop = self.shop.as_of(self.starts[-1]) if self.starts else self.shop
        return replace(self, shop=replace(shop, events=shop.events[shop.events["part"] < last]))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The customers' rows by name. With several windows, a test row says which is its own."""
        events = self.shop.events
        is_trained = (events["part"] == TRAIN) & events["is_kept"] & events["user_id"].notna()
        test = self.held_out(TEST)
        if self.windows > 1:
            numbers = range(1, self.windows + 1)
            test = pd.concat(self.held_out(VALIDATION + n).assign(window=n) for n in numbers)
        parts = _bare(events[is_trained]), self.held_out(VALIDATION), test
        return dict(zip(PARTS, parts, strict=True))


def _bare(events: pd.DataFrame) -> pd.DataFrame:
    return events.drop(columns=[*_LABELS, RETURNED_AT], errors="ignore")


def _labelled(shop: Shop, events: pd.DataFrame) -> Shop:
    return replace(shop, events=events.drop(columns="split", errors="ignore"))
