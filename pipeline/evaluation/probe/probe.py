"""Features against a control and against each other."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pipeline.datasets.catalogue import Catalogue
from pipeline.evaluation.probe.crossing import FOLDS, Ranking
from pipeline.evaluation.probe.questions import KnownItems, NewItems
from pipeline.evaluation.significance import Estimate, Scores, difference
from pipeline.kernels.backend import keep_freed_memory
from pipeline.messages.errors import UserError
from pipeline.models.common.content import Content

QUESTIONS = ("new_items", "known_items")
MOST_ITEMS = 8000
MOST_USERS = 50_000
CONTROL_WIDTH = 32
# A name for each feature set, in the order in which they are added.
Names = tuple[str, ...]
_CONTROL = ("",)
# New items that may have a copy among the known ones.
_COPIES = "copies"


class TooSmallError(UserError):
    pass


class Worth(NamedTuple):
    new_items: Estimate
    known_items: Estimate

    @property
    def findings(self) -> dict[str, dict[str, Any]]:
        return {question: x.finding for question, x in zip(QUESTIONS, self, strict=True)}


class Probe:
    def __init__(
        self,
        rows: pd.DataFrame,
        metric: str,
        most_items: int = MOST_ITEMS,
        groups: pd.Series | None = None,
        seed: int = 0,
        most_users: int = MOST_USERS,
    ) -> None:
        """It keeps to the most taken items of these rows, among which no test row belongs.

        Items with one label in `groups` are new together, so none is placed by its own copy.
        """
        keep_freed_memory()
        catalogue = Catalogue.of(rows)
        r = catalogue.matrix(rows)
        random = np.random.default_rng(seed)
        degrees = r.sum(0)
        # Ties in score go to the earlier item, so the order must say nothing.
        order = random.permutation(np.flatnonzero(degrees))
        places = order[np.sort(np.argsort(-degrees[order], kind="stable")[:most_items])]
        if len(places) < 2 * FOLDS:
            raise TooSmallError(f"The probe needs {2 * FOLDS} items that somebody has taken.")
        r = r[:, places]
        r = r[np.sort(random.permutation(np.flatnonzero(r.sum(1)))[:most_users])].sorted_indices()
        cutoff = int(metric.split("@")[1])
        self.items: pd.Index = catalogue.items[places]
        self.metric = f"ndcg@{cutoff}"
        self._questions: dict[str, NewItems | KnownItems] = {
            "new_items": NewItems(r, cutoff),
            "known_items": KnownItems(r, cutoff),
        }
        if groups is not None and groups[self.items].duplicated().any():
            labels = pd.factorize(groups[self.items])[0]
            self._questions[_COPIES] = self._questions["new_items"]
            self._questions["new_items"] = NewItems(r, cutoff, labels)
        self._experts: dict[tuple[str, str], list[list[torch.Tensor]]] = {}
        self._scores: dict[tuple[str, Names], Scores] = {}
        self.show(*_CONTROL, random.standard_normal((len(self.items), CONTROL_WIDTH), np.float32))

    def show(self, name: str, features: np.ndarray) -> None:
        """`features` has a row for each of `items`."""
        content = Content({name: torch.from_numpy(features)})
        for key, question in self._questions.items():
            self._experts[key, name] = list(question.experts(content, name))

    def forget(self, name: str) -> None:
        """Frees its memory. What has been measured stays."""
        for key in self._questions:
            del self._experts[key, name]

    def scores(self, question: str, names: Names = ()) -> Scores:
        """With these feature sets together, or with the control if there are none."""
        if (question, names) not in self._scores:
            asked = self._questions[question]
            crossing = asked.crossing
            ranking: Ranking | None = asked.base
            for tables in (x for name in names or _CONTROL for x in self._experts[question, name]):
                ranking = crossing.add(ranking, tables) if ranking else crossing.best_of([tables])
            assert ranking is not None
            self._scores[question, names] = crossing.scores(ranking)
        return self._scores[question, names]

    def worth(self, name: str, beside: Names = ()) -> Worth:
        """What it gains over the control, or adds to other feature sets."""
        return Worth._make(
            difference(self.scores(x, beside), self.scores(x, (*beside, name))) for x in QUESTIONS
        )

    def beats_control(self, name: str) -> bool:
        """On any question."""
        gains = [difference(self.scores(x), self.scores(x, (name,))) for x in self._questions]
        return any(gain.verdict == "better" for gain in gains)
