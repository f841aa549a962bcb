"""Bring a ledger into agreement with a later export of orders."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.datasets.ledger import Ledger, entries_of, shows_interest
from pipeline.datasets.shop import Shop

# An export that holds this share of the rows is whole. One that holds less than half is partial.
WHOLE = 0.9
PARTIAL = 0.5
# Time zones are whole quarters of an hour from UTC, and at most 14 hours.
_ZONE_STEP = 900
_FARTHEST_ZONE = 14 * 3600
_GUEST = -1
_WHAT = ["user", "item", "kind"]

Pairing = Callable[[pd.DataFrame, pd.DataFrame], pd.Series]


class Merge:
    """A ledger and an export, row against row."""

    def __init__(
        self,
        ledger: Ledger,
        shop: Shop,
        min_rating: float | None,
        repeats: bool,
        zones_differ: bool = False,
    ) -> None:
        """`zones_differ` says that only one of the two wrote its times with a zone."""
        rows = shop.events
        entries = Events.of(entries_of(shop, min_rating))
        is_cancelled = ~shows_interest(rows, min_rating) & ~rows.get("is_return", np.False_)
        self._ledger = ledger
        self._repeats = repeats
        self._pairings: list[Pairing] = [_by_time, self._without_time]
        if zones_differ:
            self._pairings.insert(1, _across_zones)
        self._catalogue = ledger.log.catalogue.joined(entries.catalogue)
        if ledger.returns:
            self._catalogue = self._catalogue.joined(ledger.returns.catalogue)

        parts = [self._table(x).assign(counts=x is ledger.log) for x in ledger if x is not None]
        old = pd.concat(parts, ignore_index=True)
        is_barred = self._catalogue.items.isin(shop.account.barred_items)[old["item"]]
        self._old = old[~is_barred].reset_index(drop=True)
        self._is_any_barred = bool(is_barred.any())
        self._new = self._table(entries)
        if "rating" not in ledger.log:
            self._new = self._new.drop(columns="rating", errors="ignore")
        is_vouched_for = self._date_the_undated()

        self._partners = self._paired(self._old, self._new)
        self._is_repeated = self._old.index.isin(self._partners.index) | is_vouched_for
        cancelled = self._table(Events.of(rows[is_cancelled]))
        stated = self._paired(self._old[~self._is_repeated], cancelled)
        self._is_cancelled = self._old.index.isin(stated.index)

    @property
    def rows(self) -> int:
        """How many of the ledger's count."""
        return int(self._old["counts"].sum())

    @property
    def held(self) -> int:
        """How many of those the export has, cancelled or not."""
        return int((self._old["counts"] & (self._is_repeated | self._is_cancelled)).sum())

    @property
    def is_whole(self) -> bool | None:
        """None where only the user can say."""
        if self.held >= WHOLE * self.rows:
            return True
        return False if self.held < PARTIAL * self.rows else None

    @cached_property
    def added(self) -> Events:
        """The customers' new rows, other than returns."""
        rows = self._further[(self._further["user"] != _GUEST) & ~self._further["is_return"]]
        return Events(rows.drop(columns=["kind", "is_return"]), self._catalogue)

    def result(self, is_whole: bool) -> Ledger:
        """If nothing changes, it is the very same ledger."""
        old = self._old
        partners = self._new.loc[self._partners].set_axis(self._partners.index).reindex(old.index)
        renewed = old.copy()
        for column in partners.columns.intersection(["timestamp", "rating", "quantity"]):
            renewed[column] = partners[column].fillna(old.get(column, np.nan))
        stays = self._is_repeated if is_whole else ~self._is_cancelled
        is_same = stays.all() and renewed.equals(old) and not self._is_any_barred
        if is_same and self._further.empty:
            return self._ledger
        table = pd.concat([renewed[stays], self._further], ignore_index=True)
        return Ledger.netted(_as_events(table, self._catalogue))

    @cached_property
    def _further(self) -> pd.DataFrame:
        return self._new.drop(index=self._partners)

    def _table(self, events: Events) -> pd.DataFrame:
        """With the guests' rows, and with the `kind` by which rows of one moment differ."""
        own = events.among(self._catalogue)
        table = own.table.assign(kind="")
        if "event" in table:
            table["kind"] = table["event"].where(~table["is_goal"], "")
        table["is_return"] = table.get("is_return", False)
        table.loc[table["is_return"], "kind"] = "return"
        if own.guests is not None:
            table = pd.concat([table, own.guests.assign(user=_GUEST, kind="", is_return=False)])
        return table.assign(timestamp=table.get("timestamp", np.nan)).reset_index(drop=True)

    def _date_the_undated(self) -> np.ndarray:
        """In a log with times, a batch without any counts as the latest.

        Where repeats do not count, or the batch repeats most of the log, its known pairs are no
        new rows. Gives the rows of the log that they then stand for.
        """
        old = self._old
        new = self._new
        if old["timestamp"].isna().all() or new["timestamp"].notna().any():
            return np.zeros(len(old), bool)
        is_vouched_for = _has_pair(old, new)
        if self._repeats and is_vouched_for.mean() < PARTIAL:
            is_vouched_for[:] = False
        else:
            new = new[~_has_pair(new, old)]
        self._new = new.assign(timestamp=self._ledger.log.now)
        return is_vouched_for

    def _paired(self, rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
        """By row, the other that is the same event. Each is used once."""
        found = []
        for pairing in self._pairings:
            found.append(pairing(rows, others))
            rows = rows.drop(index=found[-1].index)
            others = others.drop(index=found[-1])
        return pd.concat(found)

    def _without_time(self, rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
        """Such a row is a pair's first time, or with repeats one of its last."""
        undated = rows[rows["timestamp"].isna()]
        order = -1 if self._repeats else 1
        return _in_turn(undated[::order], others[::order], ["user", "item", "is_return"])


def _by_time(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    return _in_turn(rows[rows["timestamp"].notna()], others, [*_WHAT, "timestamp"])


def _across_zones(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    def by_time(table: pd.DataFrame) -> pd.DataFrame:
        table = _numbered(table.dropna(subset="timestamp"), [*_WHAT, "timestamp"])
        table["phase"] = (1000 * table["timestamp"]).round().astype(np.int64) % (1000 * _ZONE_STEP)
        return table.sort_values("timestamp")

    found = pd.merge_asof(
        by_time(rows),
        by_time(others),
        on="timestamp",
        by=[*_WHAT, "phase", "turn"],
        direction="nearest",
        tolerance=float(_FARTHEST_ZONE),
    )
    found = found.dropna(subset="place_y").drop_duplicates("place_y")
    return pd.Series(found["place_y"].to_numpy(int), found["place_x"].to_numpy(int))


def _in_turn(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Of several equal rows, as guests have, the first goes with the first, and so on."""
    found = _numbered(rows, keys).merge(_numbered(others, keys), on=[*keys, "turn"])
    return pd.Series(found["place_y"].to_numpy(int), found["place_x"].to_numpy(int))


def _numbered(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    turn = table.groupby(keys, dropna=False, sort=False).cumcount()
    return table[keys].assign(place=table.index, turn=turn)


def _has_pair(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    own, theirs = (pd.MultiIndex.from_frame(x[["user", "item"]]) for x in (rows, others))
    return own.isin(theirs)


def _as_events(table: pd.DataFrame, catalogue: Catalogue) -> Events:
    is_guest = table["user"] == _GUEST
    guests = table.loc[is_guest, ["item", "timestamp"]]
    guests = guests.sort_values(["timestamp", "item"], ignore_index=True)
    table = table[~is_guest].drop(columns=["kind", "counts"])
    if table["timestamp"].isna().all():
        table = table.drop(columns="timestamp")
    if "is_goal" in table:
        table["is_goal"] = table["is_goal"].fillna(True).astype(bool)
    events = Events.in_time_order(table, catalogue)
    return replace(events, guests=guests if len(guests) else None)
