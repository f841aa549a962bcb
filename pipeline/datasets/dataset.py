"""All that an experiment knows about a shop."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue

PARTS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Dataset:
    events: pd.DataFrame
    """`user_id, item_id, split`, and `rating, timestamp` where known. The oldest comes first."""
    catalogue: Catalogue
    """It may hold users and items that no event names."""
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By modality: a row for each item of the catalogue."""

    @classmethod
    def of(
        cls,
        parts: Mapping[str, pd.DataFrame],
        catalogue: Catalogue,
        features: Mapping[str, np.ndarray] | None = None,
    ) -> "Dataset":
        """From the parts of a split. Rows of one moment keep their order."""
        events = pd.concat([x.assign(split=name) for name, x in parts.items()], ignore_index=True)
        if "timestamp" in events:
            events = events.sort_values("timestamp", kind="stable", na_position="first")
        return cls(events.reset_index(drop=True), catalogue, features or {})

    def rows(self, *parts: str) -> pd.DataFrame:
        """The events of these parts of the split."""
        return self.events[self.events["split"].isin(parts)]

    def window(self, number: int) -> "Dataset":
        """As it stood for this test period, counted from 1: the one before it is for validation."""
        own, events = self.events.get("window"), self.events
        if own is None:
            return self
        is_old = (own < number) | (own.isna() & (number > 1))
        labels = events["split"].mask(is_old, "train").mask(own == number - 1, "validation")
        return replace(self, events=events.assign(split=labels)[~(own > number)])

    def as_training(self, *parts: str) -> "Dataset":
        labels = self.events["split"].mask(self.events["split"].isin(parts), "train")
        return replace(self, events=self.events.assign(split=labels))

    def narrowed(self, cold_users: bool, cold_items: bool) -> "Dataset":
        """With or without the users and the items that have no training row."""
        trained, whole = Catalogue.of(self.rows("train")), self.catalogue
        users = whole.users if cold_users else trained.users
        if cold_items:
            return replace(self, catalogue=Catalogue(users, whole.items))
        places = whole.items.get_indexer(trained.items)
        features = {modality: x[places] for modality, x in self.features.items()}
        return replace(self, catalogue=Catalogue(users, trained.items), features=features)
