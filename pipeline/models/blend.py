"""Blend: linear experts from behaviour, content and order, and a clock, fitted on validation."""

import time
from typing import Annotated

import torch
from pydantic import Field
from scipy import sparse

from pipeline.datasets.events import without
from pipeline.messages.errors import UserError
from pipeline.models.common.base import Blended, BlendedModel
from pipeline.models.common.blending import lean
from pipeline.models.common.blending.clock import Clocked, Signals
from pipeline.models.common.blending.experts import EASE_ITEMS, Experts
from pipeline.models.common.blending.mixture import ByFold, Mixer, Term
from pipeline.models.common.blending.panel import Builder, Expert, Panel, by_modality
from pipeline.models.common.blending.timing import Timing
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer, WeightedSum
from pipeline.settings import Settings

NEIGHBOUR_COUNTS = (10, 5, 20)
# So many validation users choose the graphs, and give the weights their first round.
ROUGH_USERS = 4000


class Clock(Settings):
    span: float = Field(gt=0)
    """The log's length in seconds, of which every half-life is a share."""
    weights: dict[str, float]


class BlendConfig(Settings):
    neighbours: int | None = Field(None, ge=2)
    """Fitted unless given."""
    visual_weight: float | None = Field(None, ge=0, le=1)
    """The pictures' share of the graph behind the spectral experts. Fitted unless given."""
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None
    """Every modality's share of that graph, in place of `visual_weight`. Fitted unless given."""
    terms: dict[str, Term] | None = None
    """Each expert's weight and exponents. Fitted unless given."""
    row_entries: int | None = Field(None, ge=1)
    """Entries kept in a row of an items x items matrix: by default 500, or fewer on large data."""
    clock: Clock | None = None
    """The second stage, which a split by time adds. It is fitted together with `terms`."""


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
        self._experts = Experts(self.data, _row_entries(self.config, self.data))
        self._panels: dict[int, Panel] = {}
        if self.config.terms is not None:
            self._has_clock = self.config.clock is not None
            return Blended(self.config, self._rebuilt(self.config.terms, deadline))
        self._has_clock = self.data.foretells
        # With a clock, the first stage only has to find what is new to a user.
        rows = _new_to_users(validation, self.data) if self._has_clock else validation
        config = self._choose_graphs(rows, deadline)
        builders = self._builders(config)
        first = self._mix(config, builders, rows, deadline)
        return self._with_clock(first, builders, validation) if self._has_clock else first

    def _rebuilt(self, terms: dict[str, Term], deadline: float) -> Scorer:
        """From settings that hold all that was fitted."""
        config = self.config
        builders = self._builders(config)
        names = [expert.name for expert in builders]
        if not any(term.weight for term in terms.values()) or terms.keys() - set(names):
            raise UserError(f"blend's terms must give weight to some of: {'; '.join(names)}")
        experts = {x.name: build() for x, build in builders.items() if x.name in terms}
        taste = lean.rounded(self._mixer(experts, deadline).scorer(terms))
        if config.clock is None:
            return taste
        tastes: dict[str, Scorer] = {"taste": taste}
        if "content" in config.clock.weights:
            tastes |= self._content_taste(builders)
        return Clocked.of(tastes, config.clock.weights, Signals(self.data.log, config.clock.span))

    def _builders(self, config: BlendConfig) -> dict[Expert, Builder]:
        content = self.data.content
        visual_weight = 0.5 if config.visual_weight is None else config.visual_weight
        shares = config.shares or content.shares(visual_weight)
        if shares.keys() != set(content.modalities):
            raise UserError(f"blend's shares must name exactly: {', '.join(content.modalities)}")
        panel = self._panel(config.neighbours or NEIGHBOUR_COUNTS[0])
        is_large = self.data.items >= lean.MANY_ITEMS
        builders = panel.sparse | panel.spectral(shares, sweeps=3 if is_large else 8)
        builders |= panel.closed_forms
        if self.data.has_times:
            builders |= panel.of_order()
        if self.data.repeats and not self._has_clock:
            builders |= panel.again()
        return builders

    def _mix(
        self,
        config: BlendConfig,
        builders: dict[Expert, Builder],
        validation: sparse.csr_array,
        deadline: float,
    ) -> Blended:
        experts = {expert.name: build() for expert, build in builders.items()}
        mixer = self._mixer(experts, deadline)
        terms, rough = mixer.fit(validation, config.terms or {}, rounds=1, most_users=ROUGH_USERS)
        terms = lean.fewer(terms, rough)
        terms, candidates = mixer.only(terms).fit(validation, terms, rounds=1)
        # Which experts stay is a choice too, so each fold makes its own among all of them.
        padded = dict.fromkeys(experts, Term(weight=0)) | terms
        of_all = mixer.candidates(validation, padded, deadline)
        groups = by_modality(builders, self.data.content.modalities)
        return Blended(
            config=config.model_copy(update={"terms": terms, "clock": None}),
            scorer=lean.rounded(mixer.scorer(terms)),
            contributions=candidates.contributions(terms, groups),
            judged=mixer.crossed(of_all, {}, prune=lean.fewer),
        )

    def _with_clock(
        self, first: Blended, builders: dict[Expert, Builder], validation: sparse.csr_array
    ) -> Blended:
        events = self.data.log
        signals = Signals(events, span=events.span)
        tastes = {"taste": first.scorer}
        if signals.is_unsold.any():
            tastes |= self._content_taste(builders)
        timing = Timing(tastes, signals, self.data, validation)
        clock = Clock(span=signals.span, weights=timing.fit())
        assert isinstance(first.judged, ByFold)
        folds: list[Scorer] = [
            Clocked.of(tastes | {"taste": taste}, timing.fit(without_fold=fold), signals)
            for fold, taste in enumerate(first.judged.scorers)
        ]
        return first._replace(
            config=first.config.model_copy(update={"clock": clock}),
            scorer=Clocked.of(tastes, clock.weights, signals),
            judged=ByFold(folds),
        )

    def _content_taste(self, builders: dict[Expert, Builder]) -> dict[str, Scorer]:
        """The ridge regressions together, for the items that nobody has taken."""
        ridges = [build() for x, build in builders.items() if x == Expert("{}, ridge", x.modality)]
        if not ridges:
            return {}
        factors = torch.ones(len(ridges), self.data.items)
        return {"content": lean.rounded(WeightedSum(ridges, [0.0] * len(ridges), factors))}

    def _panel(self, neighbours: int) -> Panel:
        if neighbours not in self._panels:
            self._panels = {neighbours: Panel(self._experts, self.data, neighbours)}
        return self._panels[neighbours]

    def _mixer(self, experts: dict[str, Scorer], deadline: float) -> Mixer:
        return Mixer(
            experts,
            self.data,
            deadline,
            masked=self.data.matrix if self._has_clock else None,
            finish=lean.shortlisted,
        )

    def _choose_graphs(self, validation: sparse.csr_array, deadline: float) -> BlendConfig:
        """The spectral experts are costly, so the others decide the graph behind them."""
        config = self.config
        content = self.data.content
        if not content.modalities:
            return config
        counts = [k for k in NEIGHBOUR_COUNTS if k <= content.most_neighbours] or [2]
        if config.neighbours:
            counts = [config.neighbours]
        is_open = config.visual_weight is None and config.shares is None
        halfway = (time.perf_counter() + deadline) / 2
        best = (-1.0, config)
        for k in counts:
            builders = self._panel(k).sparse
            mixer = self._mixer({x.name: build() for x, build in builders.items()}, halfway)
            terms, candidates = mixer.fit(validation, {}, rounds=1, most_users=ROUGH_USERS)
            found: dict[str, object] = {"neighbours": k, "terms": terms}
            if is_open and len(content.modalities) > 1:
                shares = candidates.shares(terms, by_modality(builders, content.modalities))
                if len(shares) == 2 and "visual" in shares:
                    found["visual_weight"] = shares["visual"]
                else:
                    found["shares"] = shares
            if (score := candidates.ndcg(terms)) > best[0]:
                best = score, config.model_copy(update=found)
            if time.perf_counter() > (mixer.started + halfway) / 2:
                break
        return best[1]


def _new_to_users(validation: sparse.csr_array, data: TrainingData) -> sparse.csr_array:
    """All of the rows if none is, because a fit needs some."""
    new = without(validation, data.matrix)
    return new if new.nnz else validation


def _row_entries(config: BlendConfig, data: TrainingData) -> int:
    return config.row_entries or min(500, max(100, 10_000_000 // data.items))
