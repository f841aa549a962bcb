"""What a log with a clock says beside taste: what sells now, and what is bought again.

score(u, i) = taste(u, i) + w · x(u, i), where x holds the signals below. A user's own items and the
items that nobody has taken get further weights, so one model gives both what a customer will buy
and what is new to them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events, fading
from pipeline.models.common.blending.taste import OWN, UNSOLD, weight_name
from pipeline.models.common.scorers import NEW_USER, Growth, Scorer, ones_like, rows_of

# Each half-life is the log's span divided by one of these. For a year, they are 2, 7, 30 and 120
# days and for ever, and 1, 7, 30 and 120 days and for ever.
ITEM_FADINGS = (180, 50, 12, 3, 0.001)
PAIR_FADINGS = (300, 50, 12, 3, 0.001)
INTEREST_FADINGS = (50, 3)
MOST_KINDS = 4


@dataclass(frozen=True, eq=False)
class Signals:
    """What a log says at its end. All are logarithms, so their weights are exponents."""

    events: Events
    span: float
    """In seconds."""

    @cached_property
    def is_unsold(self) -> np.ndarray:
        return np.bincount(self.events["item"], minlength=self.events.shape[1]) == 0

    @cached_property
    def of_items(self) -> dict[str, np.ndarray]:
        events = self.events
        items = events.shape[1]
        found = self._sales()
        if not events.is_goal.all():
            for n in INTEREST_FADINGS:
                interest = np.bincount(events["item"], fading(self._age, 1 / n), items)
                found[f"interest, 1/{n:g}"] = log_share(interest)
        ages = pd.Series(self._age).groupby(events["item"].to_numpy())
        found["item's age"] = np.log(_filled(ages.max(), items) + 0.01)
        found["item's idle time"] = np.log(_filled(ages.min(), items) + 0.01)
        bought = events.goals
        found["bought again"] = np.log((bought.counts.sum(0) + 2) / (bought.ones.sum(0) + 2))
        found["item's users"] = np.log1p(events.ones.sum(0))
        return found

    @cached_property
    def of_own_items(self) -> dict[str, np.ndarray]:
        """For each entry of `events.ones`: the signals of its pair, its user and its item."""
        events = self.events
        users = events.shape[0]
        user, item = events.ones.tocoo().coords
        pair = np.searchsorted(user.astype(np.int64) << 32 | item, events.pairs)
        found = {"base": np.ones(len(user))}
        for kind, is_own in self._kinds.items():
            for n in PAIR_FADINGS:
                faded = np.bincount(pair, is_own * fading(self._age, 1 / n), len(user))
                found[f"{kind} count, 1/{n:g}"] = np.log1p(10 * faded)
        found["time since"] = np.log(pd.Series(self._age).groupby(pair).min().to_numpy() + 0.002)
        found["steps back"] = np.log(events.steps_back.data)
        by_user = pd.Series(self._age).groupby(events["user"].to_numpy())
        rows = _filled(by_user.size(), users)
        found["user's rows"] = np.log1p(rows)[user]
        found["user's orders"] = np.log1p(_filled(by_user.nunique(), users))[user]
        found["user's repeats"] = np.log((rows + 1) / (np.diff(events.ones.indptr) + 1))[user]
        found["user's idle time"] = np.log(_filled(by_user.min(), users) + 0.002)[user]
        return found | {name: x[item] for name, x in self.of_items.items()}

    @property
    def selling(self) -> np.ndarray:
        return self.of_items[f"buyers, 1/{ITEM_FADINGS[1]}"]

    def _sales(self) -> dict[str, np.ndarray]:
        counts = {n: self.events.buyers(self.span / n) for n in ITEM_FADINGS}
        return {f"buyers, 1/{n:g}": log_share(x) for n, x in counts.items()}

    @cached_property
    def _age(self) -> np.ndarray:
        """In spans. A row without a time is as old as the log."""
        if "timestamp" not in self.events:
            return np.ones(len(self.events))
        return np.nan_to_num(self.events.ages / self.span, nan=1)

    @property
    def _kinds(self) -> dict[str, np.ndarray]:
        events = self.events
        kinds = {"success": events.is_goal}
        if "event" in events:
            others = events["event"].where(~events.is_goal)
            for kind in sorted(others.value_counts().index[:MOST_KINDS]):
                kinds[kind] = (others == kind).to_numpy(bool)
        return kinds


@dataclass(frozen=True, eq=False)
class Clock:
    """w · x(u, i)."""

    signals: Signals
    weights: Mapping[str, float]
    """By signal. Those that start with `own` or `never taken` hold for such items alone."""

    def add_to(self, out: Tensor, users: np.ndarray) -> Tensor:
        own = self.own_scores(users)
        out.numpy()[np.repeat(np.arange(len(users)), np.diff(own.indptr)), own.indices] += own.data
        return out.add_(self._item_scores)

    def reasons(self, user: int, history: sparse.csr_array, item: int) -> Tensor:
        again = float(self.own_scores(np.array([user]))[0, item])
        return again * torch.from_numpy(history.indices == item)

    def weight(self, group: str, signal: str) -> float:
        return self.weights.get(weight_name(group, signal), 0)

    def own_scores(self, users: np.ndarray) -> sparse.csr_array:
        """The last row is empty, for those who came later."""
        last = self._own.shape[0] - 1
        return rows_of(self._own, np.where((users >= 0) & (users < last), users, last))

    @cached_property
    def _own(self) -> sparse.csr_array:
        own = ones_like(self.signals.events.ones)
        signals = self.signals.of_own_items
        own.data = np.float32(sum(self.weight(OWN, name) * x for name, x in signals.items()))
        return sparse.vstack([own, sparse.csr_array((1, own.shape[1]), dtype="f")], format="csr")

    @cached_property
    def _item_scores(self) -> Tensor:
        scores = self.weight(UNSOLD, "base") * self.signals.is_unsold
        for name, x in self.signals.of_items.items():
            scores = scores + self.weights.get(name, 0) * x
        return torch.tensor(scores, dtype=torch.float32)


@dataclass(frozen=True)
class Timed(Scorer, saved_as="Timed"):
    taste: Scorer
    weights: dict[str, float]
    span: float
    events: Events

    @classmethod
    def of(cls, taste: Scorer, weights: Mapping[str, float], signals: Signals) -> "Timed":
        timed = cls(taste, dict(weights), signals.span, anonymous(signals.events))
        vars(timed)["clock"] = Clock(signals, weights)  # Several folds share the signals.
        return timed

    @cached_property
    def clock(self) -> Clock:
        return Clock(Signals(self.events, self.span), self.weights)

    @property
    def reads_order(self) -> bool:
        return self.taste.reads_order

    def grown(self, grow: Growth) -> "Timed":
        return replace(self, taste=self.taste.grown(grow))

    def following(self, events: Events) -> "Timed":
        return replace(self, taste=self.taste.following(events), events=anonymous(events))

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return self.clock.add_to(self.taste.scores(users, history), users)

    def personal_scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """What is alike does not depend on what sells now."""
        return self.taste.personal_scores(users, history)

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        return self.reasons(NEW_USER, history, item)

    def reasons(self, user: int, history: sparse.csr_array, item: int) -> Tensor | None:
        if (parts := self.taste.reasons(user, history, item)) is None:
            return None
        return parts + self.clock.reasons(user, history, item)


def anonymous(events: Events) -> Events:
    """Numbers in place of ids, and only the columns that signals read."""
    table = events.table.filter(["user", "item", "timestamp", "event", "is_goal"])
    return Events(table, Catalogue.of_shape(*events.shape), events.guests)


def log_share(counts: np.ndarray) -> np.ndarray:
    """Of the mean item's count."""
    return np.log(counts / max(counts.mean(), 1e-30) + 0.05)


def _filled(by_place: pd.Series, size: int) -> np.ndarray:
    return by_place.reindex(range(size), fill_value=0).to_numpy(float)
