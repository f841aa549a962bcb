"""What a recipe makes of a shop before any model sees it: events, a catalogue and features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from more_itertools import consume

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.datasets.fetching.collector import Collector
from pipeline.datasets.ledger import Ledger
from pipeline.datasets.preparing.describing import inputs_of
from pipeline.datasets.preparing.filtering import filtered, with_working_pictures
from pipeline.datasets.shop import Shop
from pipeline.extractors.encoding import Encoding
from pipeline.extractors.imputation import with_neighbours_means
from pipeline.messages.errors import UserError
from pipeline.saved.content import ItemContent
from pipeline.settings.modalities import Modality
from pipeline.training.recipe import Recipe
from pipeline.training.vectors import Vectors
from pipeline.training.workshop import Workshop


@dataclass(frozen=True, eq=False)
class Material:
    shop: Shop
    recipe: Recipe
    uses_content: bool
    at_hand: Mapping[str, Vectors]
    """By modality. The recipe's other modalities are encoded."""
    workshop: Workshop

    @cached_property
    def kept(self) -> Shop:
        filters = self.recipe.filters
        kept = filtered(self.shop, filters)
        if filters.missing != "drop" or "image" not in kept.products:
            return kept
        locations = inputs_of(kept, "visual", Modality(kind="image"), filters)
        pictures = Collector(locations, self.workshop.download, self.workshop.cluster)
        consume(pictures)
        failed = [item for item, _, _ in pictures.failures]
        return filtered(with_working_pictures(kept, failed, filters), filters)

    @cached_property
    def catalogue(self) -> Catalogue:
        """An item without any event needs a vector, and a model that reads it."""
        kept = self.kept
        taken = Catalogue.of(kept.customers)
        if not self.recipe.cold_items:
            return taken
        items = taken.items.union(pd.Index(kept.events["item_id"].unique()))
        if kept.fixed_items is not None:
            items = items.union(kept.fixed_items)
        for vectors in self.vectors.values() if self.uses_content else []:
            items = items.union(vectors.table.index)
        return Catalogue(taken.users, items.rename(None).sort_values())

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.shop, self.recipe.filters.min_rating)

    @cached_property
    def log(self) -> Events:
        """With the rows that the filters remove, by which an update tells what is new."""
        log = self.ledger.log
        # Ratings count only if every row has one.
        if "rating" in log and log.among(self.catalogue)["rating"].isna().any():
            return replace(log, table=log.table.drop(columns="rating"))
        return log

    @cached_property
    def events(self) -> Events:
        return self.log.counted(self.catalogue, self.recipe.filters.keep_repeats)

    @cached_property
    def vectors(self) -> dict[str, Vectors]:
        return {m: self._vectors(m, encoding) for m, encoding in self.recipe.encodings.items()}

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """By modality, a row for each item of the catalogue."""
        items = self.catalogue.items
        found = {m: x.matrix(items, m) for m, x in self.vectors.items()}
        if self.recipe.filters.missing != "neighbours":
            return found
        return {
            m: with_neighbours_means(x, ~items.isin(self.vectors[m].table.index), self.events.ones)
            for m, x in found.items()
        }

    @cached_property
    def item_content(self) -> ItemContent | None:
        """What places the items that come later. A shuffled modality could place none."""
        features = {m: x for m, x in self.features.items() if not self.recipe.content.shuffles(m)}
        if not features:
            return None
        encoders = {m: encoder for m in features if (encoder := self.vectors[m].encoder)}
        return ItemContent.of(self.catalogue.items, features, encoders)

    def _vectors(self, modality: str, encoding: Encoding) -> Vectors:
        ids = self.kept.items
        if self.kept.fixed_items is not None:
            ids = ids.union(self.kept.fixed_items)
        if modality in self.at_hand:
            return self.at_hand[modality].among(ids, encoding, self.workshop)
        if encoding.request.name == "precomputed" and not encoding.request.file:
            raise UserError(
                f"The model's {modality} vectors were handed to it by a program. Name a file that "
                f"holds them in extractor.{modality}_file."
            )
        return Vectors.encoded(
            encoding,
            ids,
            inputs=inputs_of(self.kept, modality, encoding.modality, encoding.text),
            row_ids=self.shop.item_order(),
            workshop=self.workshop,
            may_lack=self.recipe.filters.missing != "drop" or not encoding.request.file,
        )
