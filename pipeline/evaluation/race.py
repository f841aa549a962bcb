"""Let encoders race on a sample of the items, so that only the winner encodes the rest."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.evaluation.choice import cheapest
from pipeline.evaluation.probe.probe import MOST_USERS, Names, Probe, Worth
from pipeline.evaluation.significance import Estimate, difference
from pipeline.messages.errors import UnreadableError, UserError

log = logging.getLogger(__name__)

# Each early round's sample, as a share of the final's. A smaller one than this would tell nothing.
HEATS = (0.25, 0.5)
FEWEST_ITEMS = 250
# Or judging a small sample could cost more than encoding it.
USERS_PER_ITEM = 10
# Even a catalogue that shows no turnover gets some new items.
LEAST_NEW_SHARE = 0.1
SHOWN_ITEMS = 3
NEIGHBOURS = 4


class Encoded(NamedTuple):
    vectors: np.ndarray
    """A row for each item that was asked for."""
    items: int
    """How many of them have input."""
    seconds_for_all: float
    """What the whole catalogue would cost."""
    has_input: np.ndarray | None = None
    """For each row, where some only stand in."""


@dataclass(eq=False)
class Runner:
    modality: str
    name: str
    encode: Callable[[pd.Index], Encoded]
    may_fail: bool = False
    """If so, one that cannot encode leaves the race with a warning."""
    size: int = 0
    """Its cost in the choice."""
    outcome: str = ""
    why: str = ""
    """For a winner, the rule by which it won."""
    failure: str = ""
    encoded: Encoded | None = None
    worth: Worth | None = None
    gain: Estimate | None = None
    """Over the control, on both questions together."""
    beats_control: bool = False
    added: Worth | None = None
    """Beside the modalities that were settled before its own."""
    beside: Names = ()
    neighbours: dict[str, list[str]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.modality} {self.name}"

    @property
    def strength(self) -> float:
        return self.gain.value if self.gain else -math.inf

    def as_record(self) -> dict[str, Any]:
        if self.encoded is None or self.worth is None or self.gain is None:
            return {"items_encoded": 0, "outcome": self.outcome, "failure": self.failure}
        return {
            "items_encoded": self.encoded.items,
            "outcome": self.outcome,
            **({"why": self.why} if self.why else {}),
            "gain": self.gain.finding,
            **self.worth.findings,
            "seconds_for_all": round(self.encoded.seconds_for_all, 3),
            "neighbours": self.neighbours,
        }


class Race:
    """It reads training and validation rows alone."""

    def __init__(
        self,
        train: pd.DataFrame,
        validation: pd.DataFrame,
        metric: str,
        groups: pd.Series,
        seed: int,
        tolerance: float = 0,
    ) -> None:
        """`groups` has one label for all the items that share their content."""
        self._rows = pd.concat([train, validation])[["user_id", "item_id"]]
        self._metric = metric
        self._tolerance = tolerance
        self._groups = groups
        self._seed = seed
        is_known = validation["item_id"].isin(train["item_id"].unique())
        self.new_share = max(LEAST_NEW_SHARE, 1 - float(is_known.mean()))

    def run(
        self,
        runners: Sequence[Runner],
        settled: Sequence[Runner],
        most_items: int,
        has_heats: bool = True,
    ) -> dict[str, Runner | None]:
        """Each modality's winner. `settled` are the encoders of the modalities that do not race."""
        items = min(most_items, self._rows["item_id"].nunique())
        sizes = [int(share * items) for share in HEATS] if has_heats else []
        alive = list(runners)
        for size in [size for size in sizes if size >= FEWEST_ITEMS]:
            alive = self.heat(alive, size)
            alive = [x for own in _by_modality(alive).values() for x in self._not_behind(own)]
        return self._final(self.heat(alive, items), settled)

    def heat(self, runners: Iterable[Runner], items: int) -> list[Runner]:
        """Judges each one by itself on so many items. Gives those that could encode them."""
        users = min(MOST_USERS, USERS_PER_ITEM * items)
        self.probe = Probe(self._rows, self._metric, items, self._groups, self._seed, users)
        finished = []
        for runner in runners:
            try:
                runner.encoded = runner.encode(self.probe.items)
            except UserError as error:
                is_unreadable = isinstance(error, UnreadableError)
                if not runner.may_fail and not is_unreadable:
                    raise
                runner.outcome = "could not read the text" if is_unreadable else "could not run"
                runner.failure = str(error)
                log.warning(f"Warning: {runner.name} leaves the race. {str(error).splitlines()[0]}")
                continue
            self._show(runner)
            runner.worth = self.probe.worth(runner.label)
            runner.gain = self._joined(runner.worth)
            runner.beats_control = self.probe.beats_control(runner.label)
            runner.neighbours = runner.neighbours or self._neighbours(runner.encoded)
            self.probe.forget(runner.label)
            finished.append(runner)
        return finished

    def _final(
        self, runners: Sequence[Runner], settled: Sequence[Runner]
    ) -> dict[str, Runner | None]:
        """The strongest modality is settled first, and each later one is judged beside those."""
        fields = _by_modality(runners)
        beside: Names = ()
        for runner in settled:
            self.probe.show(runner.label, runner.encode(self.probe.items).vectors)
            beside += (runner.label,)
        winners: dict[str, Runner | None] = {}
        for modality in sorted(fields, key=lambda m: -max(x.strength for x in fields[m])):
            winner = self._winner(fields[modality], beside)
            winners[modality] = winner
            if winner:
                self._show(winner)
                beside += (winner.label,)
        return winners

    def _not_behind(self, runners: Sequence[Runner]) -> list[Runner]:
        leader = max(runners, key=lambda runner: runner.strength)
        limit = -self._tolerance * self.score((leader.label,))
        for runner in runners:
            if self.gap((leader.label,), (runner.label,)).high < limit:
                runner.outcome = f"clearly behind {leader.name} on {len(self.probe.items):,} items"
        return [runner for runner in runners if not runner.outcome]

    def _winner(self, runners: Sequence[Runner], beside: Names) -> Runner | None:
        for runner in runners:
            runner.outcome = "" if runner.beats_control else "no better than noise"
        able = [runner for runner in runners if runner.beats_control]
        if not able:
            return None
        for runner in able if beside else []:
            self._show(runner)
            runner.added = self.probe.worth(runner.label, beside)
            runner.beside = beside
            self.probe.forget(runner.label)
        teams = {runner: (*beside, runner.label) for runner in able}
        best = max(able, key=lambda runner: self.score(teams[runner]))
        if beside and self._is_near(teams[best], beside):
            for runner in able:
                runner.outcome = f"adds nothing beside {' and '.join(beside)}"
            return None
        near = [x for x in able if self._is_near(teams[best], teams[x])]
        winner = cheapest(near, cost=lambda x: x.size, score=lambda x: self.score(teams[x]))
        for runner in able:
            is_dearer = runner in near and runner.size > winner.size
            runner.outcome = (
                f"{'dearer than' if is_dearer else 'behind'} {winner.name} in the final"
            )
        winner.outcome = "won"
        winner.why = self._why(winner, best, teams)
        return winner

    def _why(self, winner: Runner, best: Runner, teams: Mapping[Runner, Names]) -> str:
        if winner is not best:
            return f"It is smaller than {best.name}, and shown to be within the tolerance of it."
        others = [runner for runner in teams if runner is not winner]
        if not others:
            return "The others were clearly behind it, or no better than noise."
        second = max(others, key=lambda runner: self.score(teams[runner]))
        lead = "beyond" if self.gap(teams[second], teams[winner]).low > 0 else "within"
        return f"It has the best estimate, and its lead over {second.name} is {lead} noise."

    def _is_near(self, best: Names, other: Names) -> bool:
        """Shown to be within the tolerance on each question. No later stage can try a loser."""
        gaps = zip(Worth._fields, self._gaps(best, other), strict=True)
        return all(
            gap.low >= -self._tolerance * self.probe.scores(question, best).value
            for question, gap in gaps
        )

    def _show(self, runner: Runner) -> None:
        assert runner.encoded is not None
        self.probe.show(runner.label, runner.encoded.vectors)

    def score(self, names: Names) -> float:
        new, known = (self.probe.scores(question, names).value for question in Worth._fields)
        return self.new_share * new + (1 - self.new_share) * known

    def gap(self, a: Names, b: Names) -> Estimate:
        """b minus a."""
        return self._joined(self._gaps(a, b))

    def _gaps(self, a: Names, b: Names) -> Worth:
        scores = self.probe.scores
        return Worth._make(difference(scores(q, a), scores(q, b)) for q in Worth._fields)

    def _joined(self, worth: Worth) -> Estimate:
        """The two questions hold out other rows, so their errors count as independent."""
        parts = list(zip((self.new_share, 1 - self.new_share), worth, strict=True))
        value = sum(share * x.value for share, x in parts)
        reach = math.hypot(*(share * (x.high - x.low) / 2 for share, x in parts))
        detectable = math.hypot(*(share * x.detectable for share, x in parts))
        return Estimate(value, value - reach, value + reach, detectable)

    def _neighbours(self, encoded: Encoded) -> dict[str, list[str]]:
        """Of a few items of the first sample, which every runner encodes."""
        real = slice(None) if encoded.has_input is None else encoded.has_input
        items = self.probe.items[real]
        vectors = encoded.vectors[real]
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        shown = np.linspace(0, len(items) - 1, SHOWN_ITEMS).astype(int)
        orders = np.argsort(-unit[shown] @ unit.T, kind="stable")
        return {
            items[place]: items[order[order != place][:NEIGHBOURS]].tolist()
            for place, order in zip(shown, orders, strict=True)
        }


def _by_modality(runners: Iterable[Runner]) -> Mapping[str, list[Runner]]:
    fields: dict[str, list[Runner]] = {}
    for runner in runners:
        fields.setdefault(runner.modality, []).append(runner)
    return fields
