"""All that makes a model from tables. A saved model holds its own."""

from collections.abc import Collection
from typing import Any

from pydantic import Field

from pipeline.datasets.options import FilterOptions
from pipeline.extractors.encoding import Encoding
from pipeline.settings import Device, Settings, Space
from pipeline.training.options import ContentOptions, TrainingOptions, TuningOptions


class Trust(Settings):
    """For items that are added after the fit."""

    weights: dict[str, float]
    """By modality."""
    scale: float
    """Of their scores beside the known items'."""


class Recipe(Settings):
    model: str
    reading: dict[str, Any] = Field(default_factory=dict)
    """The keys of `dataset` that say how to read the tables, and what the reader found out."""
    filters: FilterOptions = FilterOptions()
    encodings: dict[str, Encoding] = Field(default_factory=dict)
    """By modality."""
    content: ContentOptions = ContentOptions()
    cold_items: bool = True
    """Whether lists may hold items that no customer has a row with."""
    training: TrainingOptions = TrainingOptions()
    seed: int = 0
    device: Device = "auto"

    # How validation rows are used.
    tuning: TuningOptions = TuningOptions()
    search_space: Space | None = None
    """Null for the model's own."""
    may_stop_early: bool = False
    """Whether a model that is clearly behind a baseline goes without a search and more seeds."""
    mask_validation: bool = True
    only_unseen_items: bool = False
    """Held-out items are ranked among themselves."""

    # What they decide. A setting that the user gave is kept.
    settings: dict[str, Any] = Field(default_factory=dict)
    epochs: int = 0
    """0 for a model without a training loop."""
    trust: Trust | None = None

    run: str = ""
    """A digest of the run that measured it, if one did."""

    def only(self, modalities: Collection[str]) -> "Recipe":
        """As if the other modalities had no extractor."""
        encodings = {m: x for m, x in self.encodings.items() if m in modalities}
        return self.model_copy(update={"encodings": encodings})
