"""Blend: linear experts from co-occurrence, content and order, weighted on validation."""

import time
from functools import cache, partial
from typing import Annotated

from pydantic import Field
from scipy import sparse

from pipeline.errors import UserError
from pipeline.models.common.base import Blended, BlendedModel
from pipeline.models.common.blending.experts import EASE_ITEMS, Experts
from pipeline.models.common.blending.mixture import Mixer, Term
from pipeline.models.common.blending.order import Builders, again_experts, order_experts
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank, Scorer
from pipeline.settings import Settings

NEIGHBOUR_COUNTS = (10, 5, 20)
# Beyond so many users x items, ranking is the main cost, and low-rank experts must earn theirs.
MANY_SCORES, AFFORDABLE_LOSS = 2e9, 0.01


class BlendConfig(Settings):
    neighbours: int | None = Field(None, ge=2)
    """Fitted unless given."""
    visual_weight: float | None = Field(None, ge=0, le=1)
    """The pictures' share of the graph behind the spectral experts. Fitted unless given."""
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None
    """Every modality's share of that graph, in place of `visual_weight`. Fitted unless given."""
    terms: dict[str, Term] | None = None
    """Each expert's weight and exponents. Fitted unless given."""
    closed_forms: bool = True
    """Whether EASE, iALS and each modality's ridge regression are among the experts."""
    order: bool = True
    """Whether there are experts for what follows what, where events have times."""
    rough_users: int = Field(4000, ge=1)
    """On how many validation users the graphs are chosen, and the weights get their first round."""
    row_entries: int | None = Field(None, ge=1)
    """Entries kept in a row of an items x items matrix: by default 500, or fewer on large data."""


class Blend(BlendedModel):
    config: BlendConfig
    uses_seed = False
    uses_content = True
    needs_content = False

    @classmethod
    def bytes_needed(cls, config: BlendConfig, data: TrainingData) -> int:
        dense = 12 * min(data.items, EASE_ITEMS) ** 2 + 4000 * (data.users + 3 * data.items)
        shared = data.items * (150 * _row_entries(config, data) + 8000) + 100 * data.matrix.nnz
        return shared + config.closed_forms * dense

    def fit(self, validation: sparse.csr_array, deadline: float) -> Blended:
        config, content = self.config, self.data.content
        self._experts = Experts(self.data, _row_entries(config, self.data))
        if config.terms is None:
            config = self._choose_graphs(validation, deadline)
        k, visual_weight = config.neighbours or NEIGHBOUR_COUNTS[0], config.visual_weight
        shares = config.shares or content.shares(0.5 if visual_weight is None else visual_weight)
        if shares.keys() != set(content.modalities):
            raise UserError(f"blend's shares must name exactly: {', '.join(content.modalities)}")
        experts = self._sparse_experts(k) | self._experts.spectral(self._experts.graphs(k), shares)
        further = self._further_experts(experts, k)
        experts |= {
            name: x() for name, x in further.items() if name in (self.config.terms or further)
        }
        mixer, terms = self._mixer(experts, deadline), config.terms or {}
        if self.config.terms is not None:
            if not any(t.weight for t in terms.values()) or terms.keys() - experts.keys():
                raise UserError(f"blend's terms must give weight to some of: {'; '.join(experts)}")
            return Blended(config, mixer.scorer(terms))
        if config.closed_forms and self.data.users * self.data.items > MANY_SCORES:
            terms, candidates = mixer.fit(validation, terms, rounds=1)
            costly = [name for name, x in experts.items() if isinstance(x, LowRank)]
            for name in candidates.dispensable(terms, costly, AFFORDABLE_LOSS):
                del experts[name]
            mixer = self._mixer(experts, deadline)
        terms, candidates = mixer.fit(validation, terms)
        contributions = candidates.contributions(terms, content.modalities)
        fitted = config.model_copy(update={"terms": terms})
        return Blended(fitted, mixer.scorer(terms), contributions, mixer.crossed(candidates, {}))

    def _mixer(self, experts: dict[str, Scorer], deadline: float) -> Mixer:
        return Mixer(experts, self.data, deadline, self.config.rough_users)

    def _sparse_experts(self, neighbours: int) -> dict[str, Scorer]:
        experts = self._experts.behaviour()
        for modality, graph in self._experts.graphs(neighbours).items():
            experts |= self._experts.content(modality, graph)
        return experts

    def _further_experts(self, built: dict[str, Scorer], neighbours: int) -> Builders:
        config, data = self.config, self.data
        found: Builders = {}
        if config.closed_forms:
            found |= {name: cache(build) for name, build in self._experts.closed_forms().items()}
        if config.order and data.has_times:
            others: Builders = {
                x: partial(built.__getitem__, x)
                for x in ("co-occurrence", *data.content.modalities)
            }
            others |= {name: build for name, build in found.items() if name.endswith("ridge")}
            found |= order_experts(data, self._experts.graphs(neighbours), others)
        return found | (again_experts(data) if data.repeats else {})

    def _choose_graphs(self, validation: sparse.csr_array, deadline: float) -> BlendConfig:
        """The spectral experts are costly, so the others decide the graph behind them."""
        content, best = self.data.content, (-1.0, self.config)
        if not content.modalities:
            return self.config
        possible = [k for k in NEIGHBOUR_COUNTS if k <= content.most_neighbours]
        halfway = (time.perf_counter() + deadline) / 2
        for k in [self.config.neighbours] if self.config.neighbours else possible or [2]:
            mixer = self._mixer(self._sparse_experts(k), halfway)
            terms, candidates = mixer.fit(validation, {}, rounds=1)
            found: dict[str, object] = {"neighbours": k, "terms": terms}
            is_open = self.config.visual_weight is None and self.config.shares is None
            if is_open and len(content.modalities) > 1:
                shares = candidates.shares(terms, content.modalities)
                is_pair = len(shares) == 2 and "visual" in shares
                found |= {"visual_weight": shares["visual"]} if is_pair else {"shares": shares}
            if (score := candidates.ndcg(terms)) > best[0]:
                best = score, self.config.model_copy(update=found)
            if time.perf_counter() > (mixer.started + halfway) / 2:
                break
        return best[1]


def _row_entries(config: BlendConfig, data: TrainingData) -> int:
    return config.row_entries or min(500, max(100, 10_000_000 // data.items))
