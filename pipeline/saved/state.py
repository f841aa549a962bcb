"""All that a saved model holds, and the views of it that lists need."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.datasets.ledger import Ledger
from pipeline.datasets.options import FilterOptions
from pipeline.models.common.newcomers import WithNewItems
from pipeline.models.common.scorers import Scorer, ones_like
from pipeline.saved.content import ItemContent
from pipeline.saved.shelf import Shelf, no_ids
from pipeline.store.savable import Savable


@dataclass(frozen=True, eq=False)
class AsFitted(Savable, saved_as="AsFitted"):
    """Every update starts from here, so many small ones give what one large one does."""

    scorer: Scorer
    history: sparse.csr_array
    """The rows that it was fitted on, as it reads them. An erased user's row is empty."""
    users: pd.Index
    rows: np.ndarray
    """Those users' places in `history`."""
    popular: Tensor


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ModelState:
    name: str
    recipe: dict[str, Any]
    """All that made it, as plain values. Files before version 3 hold only a part."""
    scorer: Scorer
    catalogue: Catalogue
    """The users and items that it knows. Those that it was fitted with come first."""
    log: Events
    """Every row that it has read, even of a user or an item that it does not know."""
    returns: Events | None = None
    """Returns, and the purchases that they undid."""
    left_out: Catalogue = field(default_factory=lambda: Catalogue(no_ids(), no_ids()))
    """What the fit's filters removed. An update leaves it out until it gets a new row."""
    left_out_products: np.ndarray | None = None
    """Hashes of those items' rows in the table of products. One that was mended gets in too."""
    set_aside: Events | None = None
    """Validation rows that it has not learnt from, and yet does not recommend."""
    unlisted: Tensor | None = None
    """True for items that no known user's list holds: under `cold_items`, those already seen."""
    popular: Tensor | None = None
    """The scores for a user without history."""
    shelf: Shelf = field(default_factory=Shelf)
    content: ItemContent | None = None
    as_fitted: AsFitted | None = None
    """Only after an update."""

    @property
    def settings(self) -> dict[str, Any]:
        """As fitted, with all that tuning or blending chose."""
        return self.recipe["settings"]

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.log, self.returns)

    @cached_property
    def filters(self) -> FilterOptions:
        return FilterOptions.parse(self.recipe["filters"])

    @property
    def repeats(self) -> bool:
        return self.filters.keep_repeats

    @cached_property
    def events(self) -> Events:
        """The rows that count, among the users and the items that it knows."""
        return self.log.counted(self.catalogue, self.repeats)

    @cached_property
    def history(self) -> sparse.csr_array:
        """The view of the events that its scorer reads."""
        return self.scorer.view(self.events)

    def hidden(self, repeats: bool | None = None) -> sparse.csr_array:
        """What each user's list leaves out."""
        allows_repeats = self.repeats if repeats is None else repeats
        return self._nothing if allows_repeats else self.owned

    @property
    def seen(self) -> sparse.csr_array:
        return self.hidden()

    @cached_property
    def _nothing(self) -> sparse.csr_array:
        return sparse.csr_array(self.events.shape, dtype=np.float32)

    @cached_property
    def owned(self) -> sparse.csr_array:
        """An item that a user has only looked at is not theirs."""
        if self.set_aside is None:
            return self.events.goals.ones
        return ones_like(self.events.goals.ones + self.set_aside.among(self.catalogue).ones)

    @cached_property
    def popularity(self) -> Tensor:
        if self.popular is not None:
            return self.popular
        return torch.tensor(self.events.ones.sum(0), dtype=torch.float32)

    @cached_property
    def scorer_rows(self) -> np.ndarray:
        """Each user's number for the scorer. An erased user leaves a gap, which nobody fills."""
        users = len(self.catalogue.users)
        if self.as_fitted is None:
            return np.arange(users)
        fitted = self.as_fitted
        later = fitted.history.shape[0] + np.arange(users - len(fitted.users))
        return np.concatenate([fitted.rows, later])

    @property
    def fitted_items(self) -> int:
        """How many it was fitted with. Those that were added come after them."""
        if self.as_fitted:
            return self.as_fitted.history.shape[1]
        if isinstance(self.scorer, WithNewItems):
            return self.scorer.known
        return len(self.catalogue.items)

    @cached_property
    def titles(self) -> dict[str, str]:
        return self.shelf.column("title")

    @cached_property
    def pictures(self) -> dict[str, str]:
        return self.shelf.column("image")

    @cached_property
    def details(self) -> dict[str, dict[str, str]]:
        """The other columns of the items: by column, then by item."""
        return {name: self.shelf.column(name) for name in self.shelf.filter_columns}
