"""All that an experiment knows about a shop."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events

PARTS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Dataset:
    events: Events
    """Each with its part in the column `split`."""
    catalogue: Catalogue
    """Whom and what lists may hold."""
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By modality: a row for each item of the catalogue."""

    @classmethod
    def of(
        cls,
        parts: Mapping[str, pd.DataFrame],
        catalogue: Catalogue,
        features: Mapping[str, np.ndarray] | None = None,
        guests: pd.DataFrame | None = None,
    ) -> "Dataset":
        """From the parts of a split. Rows of one moment keep their order."""
        rows = pd.concat([x.assign(split=name) for name, x in parts.items()], ignore_index=True)
        return cls(Events.of(rows, guests), catalogue, features or {})

    def part(self, *parts: str) -> Events:
        """The events of these parts of the split."""
        return self.events.where(self.events["split"].isin(parts))

    def rows(self, *parts: str) -> pd.DataFrame:
        """The same with the user's own ids. Only a success is a validation or a test row."""
        events = self.part(*parts)
        return events.where(events.is_goal | (events["split"] == "train")).rows()

    def window(self, number: int) -> "Dataset":
        """As it stood for this test period, counted from 1: the one before it is for validation."""
        if "window" not in self.events:
            return self
        own = self.events["window"]
        is_old = (own < number) | (own.isna() & (number > 1))
        labels = self.events["split"].mask(is_old, "train").mask(own == number - 1, "validation")
        return replace(self, events=self.events.assign(split=labels).where(~(own > number)))

    def as_training(self, *parts: str) -> "Dataset":
        labels = self.events["split"].mask(self.events["split"].isin(parts), "train")
        return replace(self, events=self.events.assign(split=labels))

    def narrowed(self, cold_users: bool, cold_items: bool) -> "Dataset":
        """With or without the users and the items that have no training row."""
        trained = self.part("train").named
        users = self.catalogue.users if cold_users else trained.users
        if cold_items:
            return replace(self, catalogue=Catalogue(users, self.catalogue.items))
        places = self.catalogue.items.get_indexer(trained.items)
        features = {modality: x[places] for modality, x in self.features.items()}
        return replace(self, catalogue=Catalogue(users, trained.items), features=features)
