"""The experts that Blend can draw on. Each is built only when it is asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
from scipy import sparse
from torch import Tensor

from pipeline.models.common.blending.experts import RANKS, Experts
from pipeline.models.common.blending.order import DECAYS, LATELY, Order, with_decay
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank, Scorer, SparseWeights

Builder = Callable[[], Scorer]
_OF_THE_END = (
    "forward", "backward", "two hops", "co-occurrence", "again",
    "{}", "{}, ridge", "{}, then order", "order, then {}",
)  # fmt: skip
_BY_DECAY = {LATELY: ("ease", "faded ease"), 0.7: _OF_THE_END, 0.2: _OF_THE_END}


@dataclass(frozen=True)
class Expert:
    kind: str
    """What it scores by. `{}` stands for its modality."""
    modality: str | None = None
    decay: float = 1
    """The weight of a history's item, for each step back."""

    @property
    def name(self) -> str:
        """In settings and reports."""
        return self.kind.format(self.modality) + DECAYS[self.decay]


def by_modality(experts: Iterable[Expert], modalities: list[str]) -> dict[str, list[str]]:
    """The names of each modality's experts."""
    return {m: [x.name for x in experts if x.modality == m] for m in modalities}


def panel(
    data: TrainingData, keep: int, neighbours: int, shares: Mapping[str, float] | None
) -> dict[Expert, Builder]:
    """`shares` are the modalities' parts of the graph behind the spectral experts."""
    experts = Experts(data, keep)
    graphs = experts.graphs(neighbours)
    spectral = cache(partial(experts.spectral, graphs, shares or experts.shares(graphs)))
    found: dict[Expert, Builder] = {
        Expert("co-occurrence"): experts.co_occurrence,
        Expert("popularity"): experts.popularity,
        Expert("ease"): experts.ease,
        Expert("ials"): experts.ials,
    }
    for rank in RANKS:
        found[Expert(f"spectral, rank {rank}")] = partial(lambda rank: spectral()[rank], rank)
    for m, graph in graphs.items():
        found[Expert("{}", m)] = partial(experts.near, graph)
        found[Expert("{}, then co-occurrence", m)] = partial(experts.before, graph)
        found[Expert("co-occurrence, then {}", m)] = partial(experts.after, graph)
        if data.content.has_features:
            found[Expert("{}, ridge", m)] = partial(experts.ridge, m)
    if data.repeats:
        found[Expert("again")] = partial(
            SparseWeights, sparse.eye_array(data.items, dtype="f").tocsr()
        )
    found = {expert: _rounded(build) for expert, build in found.items()}
    return found | _of_order(data, experts, graphs, found) if data.has_times else found


def _of_order(
    data: TrainingData,
    experts: Experts,
    graphs: Mapping[str, sparse.csr_array],
    timeless: Mapping[Expert, Builder],
) -> dict[Expert, Builder]:
    """Experts that know no order join as they would score the end of a history."""
    order = Order(data)
    whole: dict[Expert, Builder] = {
        Expert("forward"): order.forward,
        Expert("backward"): order.backward,
        Expert("faded ease"): experts.faded_ease,
    }
    ends: dict[Expert, Builder] = {Expert("two hops"): order.two_hops}
    for m, graph in graphs.items():
        ends[Expert("{}, then order", m)] = partial(order.before, graph)
        ends[Expert("order, then {}", m)] = partial(order.after, graph)
    every = {**timeless, **{expert: _rounded(build) for expert, build in (whole | ends).items()}}
    found = {expert: every[expert] for expert in whole}
    for decay, kinds in _BY_DECAY.items():
        for expert in (x for x in every if x.kind in kinds):
            found[replace(expert, decay=decay)] = partial(with_decay, every[expert], decay)
    return found | {Expert("recent popularity"): order.recent_popularity}


def _rounded(build: Builder) -> Builder:
    """Built once, with the digits of bfloat16, which a saved file stores in half the space."""

    def short(values: Tensor) -> Tensor:
        return values.bfloat16().float()

    @cache
    def built() -> Scorer:
        expert = build()
        if isinstance(expert, LowRank):
            return replace(expert, left=short(expert.left), right=short(expert.right))
        if isinstance(expert, SparseWeights):
            w = expert.weights
            values = short(torch.tensor(w.data, dtype=torch.float32)).numpy()
            return SparseWeights(sparse.csr_array((values, w.indices, w.indptr), w.shape))
        return expert

    return built
