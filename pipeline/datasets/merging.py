"""Bring a log into agreement with a later export of orders."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.datasets.events import Events
from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.shop import Shop

# What makes two rows the same event.
_IDENTITY = ["user", "item", "timestamp", "kind"]


def log_of(shop: Shop, min_rating: float | None) -> Events:
    """Every row that shows interest, whether or not a filter would keep its user and its item."""
    rows = shop.events[_shows_interest(shop.events, min_rating)]
    return Events.of(rows[~is_repeat(rows, at_one_moment=True)])


def _shows_interest(rows: pd.DataFrame, min_rating: float | None) -> pd.Series:
    is_undone = rows.get("is_undone", pd.Series(False, rows.index))
    if "rating" not in rows:
        return ~is_undone
    return ~is_undone & ~(rows["rating"] < (min_rating or 0))


class Merge:
    """A log and an export, row against row."""

    def __init__(self, log: Events, shop: Shop, min_rating: float | None, repeats: bool) -> None:
        taken = log_of(shop, min_rating)
        self._log = log
        self._repeats = repeats
        self._catalogue = log.catalogue.joined(taken.catalogue)
        self._old = self._table(log)
        self._new = self._table(taken)
        self._old_guests = log.among(self._catalogue).guests
        self._new_guests = taken.among(self._catalogue).guests
        self._undone = self._table(
            Events.of(shop.events[~_shows_interest(shop.events, min_rating)])
        )
        if "rating" not in log:
            self._new = self._new.drop(columns="rating", errors="ignore")
        times = pd.concat([self._new["timestamp"], self._undone["timestamp"]])
        self._start = times.min()
        self._end = times.max()
        self._is_passed_over = self._place_undated_rows()
        self._partners = self._matched()
        self._is_repeated = self._partners >= 0

    @cached_property
    def added(self) -> Events:
        is_new = np.ones(len(self._new), bool)
        is_new[self._partners[self._is_repeated]] = False
        rows = self._new[is_new & ~self._is_passed_over]
        return Events(rows.drop(columns="kind"), self._catalogue)

    @cached_property
    def is_undone(self) -> np.ndarray:
        """For each row of the log: whether the export has it, but no longer counts it."""
        old = self._old
        undone = self._undone
        is_same = _places(old, undone, _IDENTITY) >= 0
        is_same |= old["timestamp"].isna().to_numpy() & _has_pair(old, undone)
        return is_same & ~self._is_repeated

    @cached_property
    def is_missing(self) -> np.ndarray:
        """For each row of the log: whether the export should have it, and has not."""
        is_missing = self._is_covered & ~self._is_repeated & ~self.is_undone
        if _is_mostly(self._is_repeated):
            # An erased customer's rows may have been the very first or the very last.
            users = self._old["user"]
            is_present = users.isin(self._new["user"]) | users.isin(self._undone["user"])
            is_missing |= users.isin(users[is_missing & ~is_present]).to_numpy()
        return is_missing

    @property
    def lacking(self) -> int:
        """How many rows of the log the export does not mention."""
        return int((~self._is_repeated & ~self.is_undone).sum())

    @property
    def repeats_its_period(self) -> bool:
        """If not, it is cut off, or it is no export but a batch of further rows."""
        return _is_mostly((self._is_repeated | self.is_undone)[self._is_covered])

    @property
    def later_rows(self) -> int:
        """How many rows of the log lie after the export's last."""
        return int((self._old["timestamp"] > self._end).sum())

    def result(self, is_removed: np.ndarray) -> Events:
        """If nothing changes, it is the very same log."""
        partners = self._new.reindex(self._partners).set_axis(self._old.index)
        kept = self._old.copy()
        for column in partners.columns.intersection(["timestamp", "rating"]):
            kept[column] = partners[column].fillna(kept[column])
        guests = self._guests()
        is_same = kept.equals(self._old) and guests is self._old_guests
        if is_same and not len(self.added) and not is_removed.any():
            return self._log
        table = pd.concat([kept[~is_removed].drop(columns="kind"), self.added.table])
        if table["timestamp"].isna().all():
            table = table.drop(columns="timestamp")
        if "is_goal" in table:
            table["is_goal"] = table["is_goal"].fillna(True).astype(bool)
        return replace(Events.in_time_order(table, self._catalogue), guests=guests).compact()

    def _guests(self) -> pd.DataFrame | None:
        """Their rows name nobody and only tell what sells, so they are only ever added."""
        if self._new_guests is None:
            return self._old_guests
        # Several guests may buy one item at one moment, so equal rows are counted.
        counted = [
            x.assign(turn=x.groupby(["item", "timestamp"], dropna=False).cumcount())
            for x in (self._old_guests, self._new_guests)
            if x is not None
        ]
        both = pd.concat(counted).drop_duplicates().drop(columns="turn")
        if self._old_guests is not None and len(both) == len(self._old_guests):
            return self._old_guests
        return both.sort_values(["timestamp", "item"], ignore_index=True)

    def _table(self, events: Events) -> pd.DataFrame:
        table = events.among(self._catalogue).table.reset_index(drop=True)
        table["kind"] = table["event"].where(~table["is_goal"], "") if "event" in table else ""
        return table if "timestamp" in table else table.assign(timestamp=np.nan)

    def _place_undated_rows(self) -> np.ndarray:
        """In a log with times, an export without any counts as the latest.

        Gives the rows that are passed over, because they may be ones that the log has.
        """
        is_undated = self._new["timestamp"].isna().to_numpy()
        latest = self._old["timestamp"].max()
        if np.isnan(latest) or not is_undated.any():
            return np.zeros(len(self._new), bool)
        is_passed_over = is_undated & _has_pair(self._new, self._old)
        if self._repeats and not _is_mostly(_has_pair(self._old, self._new)):
            is_passed_over[:] = False
        if is_undated.all():
            self._new.loc[~is_passed_over, "timestamp"] = latest
        return is_passed_over

    def _matched(self) -> np.ndarray:
        """For each row of the log, its place in the export or -1."""
        old = self._old
        new = self._new
        is_undated = old["timestamp"].isna().to_numpy()
        places = np.where(is_undated, -1, _places(old, new, _IDENTITY))
        if is_undated.any():
            # Such a row is a pair's first time, or with repeats one of its last.
            def in_turn(table: pd.DataFrame) -> pd.DataFrame:
                turn = table.groupby(["user", "item"]).cumcount(ascending=not self._repeats)
                return table.assign(turn=turn)

            free = new.drop(index=places[places >= 0])
            found = _places(in_turn(old[is_undated]), in_turn(free), ["user", "item", "turn"])
            places[is_undated] = np.append(free.index, -1)[found]
        return places

    @cached_property
    def _is_covered(self) -> np.ndarray:
        """For each row of the log: whether the export speaks for it."""
        times = self._old["timestamp"].to_numpy()
        is_covered = (times > self._start) & (times <= self._end)
        # An export may begin in the middle of a day, and rows without a time have no period.
        for is_doubtful in (times == self._start, np.isnan(times)):
            if _is_mostly(self._is_repeated[is_doubtful]):
                is_covered |= is_doubtful
        return is_covered


def _is_mostly(flags: np.ndarray) -> bool:
    return bool(2 * flags.sum() >= len(flags))


def _has_pair(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return _places(rows, others, ["user", "item"]) >= 0


def _places(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """Of each row's first equal among the others, or -1."""
    numbered = others[keys].assign(place=np.arange(len(others))).drop_duplicates(keys)
    found = rows[keys].merge(numbered, how="left", on=keys)["place"]
    return found.fillna(-1).to_numpy(int, copy=True)
