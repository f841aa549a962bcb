"""Blend: one logit over experts of behaviour, content and order, and over the clock's signals."""

import time
from typing import Annotated

from pydantic import Field
from scipy import sparse

from pipeline.messages.errors import UserError
from pipeline.models.common.base import Blended, BlendedModel
from pipeline.models.common.blending.clock import Signals
from pipeline.models.common.blending.experts import EASE_ITEMS
from pipeline.models.common.blending.panel import Builder, Expert, by_modality, panel
from pipeline.models.common.blending.weighing import Evidence, Weighing
from pipeline.models.common.data import TrainingData
from pipeline.settings import Settings


class BlendConfig(Settings):
    neighbours: int = Field(10, ge=2)
    """Of an item in each modality's graph."""
    visual_weight: float | None = Field(None, ge=0, le=1)
    """The pictures' share of the graph behind the spectral experts. By default, from the rows."""
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None
    """Every modality's share of that graph, in place of `visual_weight`."""
    row_entries: int | None = Field(None, ge=1)
    """Entries kept in a row of an items x items matrix: by default 500, or fewer on large data."""
    weights: dict[str, float] | None = None
    """Of the experts and the clock's signals. Fitted unless given."""
    span: float | None = Field(None, gt=0)
    """The log's length in seconds, of which every half-life is a share. Null without a clock."""


class Blend(BlendedModel):
    config: BlendConfig
    uses_seed = False
    uses_content = True
    needs_content = False

    @classmethod
    def bytes_needed(cls, config: BlendConfig, data: TrainingData) -> int:
        for_sparse = data.items * (150 * _row_entries(config, data) + 8000) + 100 * data.matrix.nnz
        for_ease = 12 * min(data.items, EASE_ITEMS) ** 2
        for_factors = 4000 * (data.users + 3 * data.items)
        return for_sparse + for_ease + for_factors

    def fit(self, validation: sparse.csr_array, deadline: float) -> Blended:
        config = self.config
        builders = self._builders()
        if config.weights is not None:
            named = {x: build for x, build in builders.items() if x.name in config.weights}
            if not named:
                names = "; ".join(expert.name for expert in builders)
                raise UserError(f"blend's weights must name some of: {names}")
            return Blended(config, self._weighing(named, config.span).scorer(config.weights))
        span = max(self.data.log.span, 1) if self.data.foretells else None
        weighing = self._weighing(builders, span)
        evidence = Evidence(weighing, validation, (time.perf_counter() + deadline) / 2)
        weights = evidence.weights()
        groups = by_modality(builders, self.data.content.modalities)
        return Blended(
            config=config.model_copy(update={"weights": weights, "span": span}),
            scorer=weighing.scorer(weights),
            contributions=evidence.contributions(weights, groups),
            judged=evidence.crossed(),
        )

    def _builders(self) -> dict[Expert, Builder]:
        config = self.config
        content = self.data.content
        shares = config.shares
        if shares is None and config.visual_weight is not None:
            shares = content.shares(config.visual_weight)
        if shares and shares.keys() != set(content.modalities):
            raise UserError(f"blend's shares must name exactly: {', '.join(content.modalities)}")
        return panel(self.data, _row_entries(config, self.data), config.neighbours, shares)

    def _weighing(self, builders: dict[Expert, Builder], span: float | None) -> Weighing:
        experts = {expert.name: build() for expert, build in builders.items()}
        return Weighing(experts, self.data, Signals(self.data.log, span) if span else None)


def _row_entries(config: BlendConfig, data: TrainingData) -> int:
    return config.row_entries or min(500, max(100, 10_000_000 // data.items))
