"""New items among the known ones, on one scale."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import Events
from pipeline.kernels.item_weights import pruned_product
from pipeline.kernels.ranking import top_k
from pipeline.kernels.rows import normalize
from pipeline.models.common.closed_forms import ridge_factors
from pipeline.models.common.scorers import NEW_USER, LowRank, Scorer

TOP = 20
PENALTY = 3
USUAL_SCALE = 0.7
COMPANIONS = 20


@dataclass(frozen=True)
class NewcomerRidge:
    """Regressions of the known items' takers on their content, one for each modality."""

    coordinates: dict[str, Tensor]
    """A row for each item. The known ones come first."""
    weights: dict[str, float]
    scale: float
    """How far a new item's score is trusted beside the known ones'."""

    def regression(self, modality: str, is_known: Tensor) -> LowRank:
        """`is_known` covers the first of the items."""
        phi = self.coordinates[modality]
        known = torch.nn.functional.pad(is_known, (0, len(phi) - len(is_known)))
        left, right = ridge_factors(phi, known, PENALTY)
        return LowRank(self.weights[modality] * left[: len(is_known)], right)


@dataclass(frozen=True)
class Grown(Scorer):
    """A scorer with further items, which come last."""

    base: Scorer
    stand_ins: np.ndarray
    """For each new item, the known one that takes its place in a history."""

    @property
    @abstractmethod
    def known(self) -> int: ...

    @abstractmethod
    def new_scores(self, own: Tensor, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """`own` are the known items' scores."""

    @property
    def reads_order(self) -> bool:
        return self.base.reads_order

    @property
    def core(self) -> Scorer:
        return self.base.core

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        history = self.among_known(history)
        own = self.base.scores(users, history).cpu()
        return torch.cat([own, self.new_scores(own, users, history)], 1)

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        return self.reasons(NEW_USER, history, item)

    def reasons(self, user: int, history: sparse.csr_array, item: int) -> Tensor | None:
        """A new item of the history has the part of its stand-in."""
        if item >= self.known:
            return None
        order = np.argsort(self._places[history.indices], kind="stable")
        columns = self._places[history.indices][order]
        known = sparse.csr_array((history.data[order], columns, history.indptr), (1, self.known))
        parts = self.base.reasons(user, known, item)
        return None if parts is None else parts[np.argsort(order)]

    def updated(self, before: sparse.csr_array, after: sparse.csr_array) -> Self:
        return replace(self, base=self.base.updated(*map(self.among_known, (before, after))))

    def following(self, events: Events) -> Self:
        places = np.pad(np.arange(self.known), (0, len(self.stand_ins)), constant_values=-1)
        catalogue = replace(events.catalogue, items=events.catalogue.items[: self.known])
        return replace(self, base=self.base.following(events.with_items(places, catalogue)))

    @property
    def _places(self) -> np.ndarray:
        return np.concatenate([np.arange(self.known), self.stand_ins])

    def among_known(self, history: sparse.csr_array) -> sparse.csr_array:
        columns = self._places[history.indices]
        shape = history.shape[0], self.known
        return sparse.csr_array(
            (history.data.copy(), columns, history.indptr), shape
        ).sorted_indices()


@dataclass(frozen=True)
class WithNewItems(Grown, saved_as="WithNewItems"):
    """A regression on content scores the new items."""

    ridge: LowRank
    scale: float

    @classmethod
    def of(cls, base: Scorer, content: NewcomerRidge, is_known: Tensor) -> "WithNewItems":
        parts = {m: content.regression(m, is_known) for m in content.coordinates}
        ridge = LowRank(
            left=torch.cat([x.left for x in parts.values()], 1),
            right=torch.cat([x.right for x in parts.values()]),
        )
        alike = torch.cat([content.weights[m] ** 0.5 * x.right for m, x in parts.items()]).T
        count = len(is_known)
        unit = normalize(alike - alike[:count].mean(0))
        known, new = unit[:count], unit[count:]
        nearest = [top_k(some @ known.T, 1, None, ~is_known)[0] for some in new.split(256)]
        return cls(base, torch.cat(nearest)[:, 0].numpy(), ridge, content.scale)

    @property
    def known(self) -> int:
        return len(self.ridge.left)

    def new_scores(self, own: Tensor, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        ridge = self.ridge.scores(users, history)
        floor, height = on_scale_of(own, ridge[:, : self.known], ridge[:, self.known :], history)
        return floor + self.scale * height


@dataclass(frozen=True)
class WithCompanions(Grown, saved_as="WithCompanions"):
    """A new item without content scores as the known items that its customers took."""

    shares: sparse.csr_array
    """new x known. A row adds up to less than 1 where its companions have more customers."""

    @classmethod
    def of(cls, base: Scorer, known: sparse.csr_array, new: sparse.csr_array) -> "WithCompanions":
        """Both matrices are users x items."""
        degrees = np.maximum(known.sum(0), 1)
        cosines = pruned_product(new.T.tocsr(), sparse.csr_array(known * degrees**-0.5), COMPANIONS)
        pairs = cosines.tocoo()
        weights = pairs.data / cosines.sum(1)[pairs.row]
        weights *= np.minimum(1, new.sum(0)[pairs.row] / degrees[pairs.col]) ** 0.5
        shares = sparse.csr_array((weights.astype(np.float32), pairs.coords), pairs.shape)
        stand_ins = np.where(np.diff(cosines.indptr), cosines.argmax(1), degrees.argmax())
        return cls(base, stand_ins, shares)

    @property
    def known(self) -> int:
        return self.shares.shape[1]

    def new_scores(self, own: Tensor, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        floor = own.mean(1, keepdim=True)
        return floor + torch.from_numpy(self.shares @ (own - floor).numpy().T).T


def on_scale_of(
    own: Tensor, known: Tensor, new: Tensor, history: sparse.csr_array
) -> tuple[Tensor, Tensor]:
    """A floor, and the new items' heights above it.

    The regression's mean and its best known items are matched with the model's `own`, user by user.
    """

    def span(scores: Tensor) -> tuple[Tensor, Tensor]:
        mean = scores.mean(1, keepdim=True)
        best = top_k(scores.clone(), TOP, history)[1]
        best = best.nan_to_num(neginf=torch.nan).nanmean(1, keepdim=True)
        return mean, (best - mean).nan_to_num().clamp(min=0)

    floor, reach = span(own)
    middle, spread = span(known)
    # In a small catalogue, a user's own items can leave nothing above the mean to match.
    return floor, (new - middle) * (reach / spread).nan_to_num(nan=1, posinf=1)
