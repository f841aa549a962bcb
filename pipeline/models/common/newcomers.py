"""New items among the known ones, on one scale."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pipeline.evaluation.metrics import HeldOut
from pipeline.kernels.ranking import top_k
from pipeline.kernels.rows import normalize
from pipeline.models.common.scorers import LowRank, Scorer
from pipeline.saved.content import USUAL_SCALE, ItemContent

TOP, METRIC = 20, "ndcg@20"
SCALES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2)
# An item that is never shown never gets rows, so the largest scale that loses next to nothing wins.
AFFORDABLE_LOSS = 0.001
TRIALS, NEW_SHARE, MOST_SCORES = 3, 0.1, 10_000_000


@dataclass(frozen=True)
class WithNewItems(Scorer):
    """The new items come last. A regression on content scores them."""

    base: Scorer
    ridge: LowRank
    stand_ins: np.ndarray
    """For each new item, the known one that takes its place in a history."""
    scale: float

    @classmethod
    def of(
        cls, base: Scorer, content: ItemContent, items: pd.Index, is_known: Tensor
    ) -> "WithNewItems":
        parts = [content.regression(m, items, is_known) for m in content.maps]
        ridge = LowRank(torch.cat([x.left for x in parts], 1), torch.cat([x.right for x in parts]))
        alike = torch.cat(
            [content.weights[m] ** 0.5 * x.right for m, x in zip(content.maps, parts, strict=True)]
        )
        known, new = normalize(alike.T - alike.mean(1)).split(
            [len(is_known), len(items) - len(is_known)]
        )
        nearest = [top_k(some @ known.T, 1, None, ~is_known)[0] for some in new.split(256)]
        return cls(base, ridge, torch.cat(nearest)[:, 0].numpy(), content.scale)

    @property
    def reads_order(self) -> bool:
        return self.base.reads_order

    @property
    def known(self) -> int:
        return len(self.ridge.left)

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        history = self._among_known(history)
        own, ridge = self.base.scores(users, history).cpu(), self.ridge.scores(users, history)
        floor, height = on_scale_of(own, ridge[:, : self.known], ridge[:, self.known :], history)
        return torch.cat([own, floor + self.scale * height], 1)

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        if item >= self.known or (history.indices >= self.known).any():
            return None
        return self.base.by_history_item(self._among_known(history), item)

    def updated(self, before: sparse.csr_array, after: sparse.csr_array) -> "WithNewItems":
        return replace(self, base=self.base.updated(*map(self._among_known, (before, after))))

    def _among_known(self, history: sparse.csr_array) -> sparse.csr_array:
        columns = np.concatenate([np.arange(self.known), self.stand_ins])[history.indices]
        shape = history.shape[0], self.known
        return sparse.csr_array(
            (history.data.copy(), columns, history.indptr), shape
        ).sorted_indices()


def on_scale_of(
    own: Tensor, known: Tensor, new: Tensor, history: sparse.csr_array
) -> tuple[Tensor, Tensor]:
    """A floor, and the new items' heights above it.

    The regression's mean and its best known items are matched with the model's `own`, user by user.
    """

    def span(scores: Tensor) -> tuple[Tensor, Tensor]:
        mean, best = scores.mean(1, keepdim=True), top_k(scores.clone(), TOP, history)[1]
        best = best.nan_to_num(neginf=torch.nan).nanmean(1, keepdim=True)
        return mean, (best - mean).nan_to_num().clamp(min=1e-9)

    (floor, reach), (middle, spread) = span(own), span(known)
    return floor, (new - middle) * (reach / spread).nan_to_num(posinf=0)


def calibrated(
    content: ItemContent,
    scorer: Scorer,
    items: pd.Index,
    history: sparse.csr_array,
    rows: sparse.csr_array,
) -> ItemContent:
    """With weights and a scale from validation `rows`, while some known items pass for new."""
    random, degrees = np.random.default_rng(0), np.bincount(history.indices, minlength=len(items))
    able = np.flatnonzero(np.diff(rows.indptr) * np.diff(history.indptr))
    users = np.sort(random.permutation(able)[: MOST_SCORES // len(items)])
    order, count = random.permutation(degrees.nonzero()[0]), int(NEW_SHARE * (degrees > 0).sum())
    if not len(users) or count < 2 or not rows[:, order].nnz:
        return content
    history, held_out = history[users], HeldOut(rows[users])
    own, trials = scorer.scores(users, history).cpu(), []
    gains = dict.fromkeys(content.maps, 0.0)
    for new in np.sort(order[: TRIALS * count].reshape(TRIALS, -1)):
        is_known = torch.tensor(degrees > 0).index_fill(0, torch.tensor(new), False)
        tables = {m: content.regression(m, items, is_known).scores(users, history) for m in gains}
        takers = HeldOut(sparse.csr_array(abs(history[:, new]) + (rows[users][:, new] != 0)))
        for modality, table in tables.items():
            lists = top_k(table[takers.users][:, new], TOP)[0].numpy()
            luck = random.random((len(lists), count)).argsort()[:, :TOP]
            if len(lists):
                gains[modality] += takers.mean(lists, METRIC) - takers.mean(luck, METRIC)
        trials.append((torch.tensor(new), tables))
    squares = {m: max(gain, 0) ** 2 + 1e-3 for m, gain in gains.items()}
    weights = {m: x / sum(squares.values()) for m, x in squares.items()}
    totals = np.zeros(len(SCALES))
    for places, tables in trials:
        ridge = torch.stack([weights[m] * table for m, table in tables.items()]).sum(0)
        others = ridge.index_copy(1, places, ridge.mean(1, keepdim=True).expand(-1, count))
        floor, height = on_scale_of(own, others, ridge[:, places], history)
        for number, scale in enumerate(SCALES):
            mixed = own.index_copy(1, places, floor + scale * height)
            totals[number] += held_out.mean(top_k(mixed, TOP, history)[0].numpy(), METRIC)
    scale = np.max(SCALES, where=totals >= (1 - AFFORDABLE_LOSS) * totals.max(), initial=0)
    return replace(content, weights=weights, scale=float(scale) if totals.any() else USUAL_SCALE)
