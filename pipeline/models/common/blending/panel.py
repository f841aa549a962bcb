"""The experts that Blend can draw on. Each is built only when it is asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from pipeline.models.common.blending.experts import RANKS, Experts
from pipeline.models.common.blending.order import DECAYS, Order, with_decay
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer, SparseWeights

Builder = Callable[[], Scorer]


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


class Panel:
    """For one number of neighbours."""

    def __init__(self, experts: Experts, data: TrainingData, neighbours: int) -> None:
        self._experts = experts
        self._data = data
        self._graphs = experts.graphs(neighbours)
        self.sparse: dict[Expert, Builder] = {
            Expert("co-occurrence"): experts.co_occurrence,
            Expert("popularity"): experts.popularity,
        }
        for m, graph in self._graphs.items():
            self.sparse |= {
                Expert("{}", m): cache(partial(experts.near, graph)),
                Expert("{}, then co-occurrence", m): cache(partial(experts.before, graph)),
                Expert("co-occurrence, then {}", m): cache(partial(experts.after, graph)),
            }
        self.closed_forms: dict[Expert, Builder] = {
            Expert("ease"): cache(experts.ease),
            Expert("ials"): cache(experts.ials),
        }
        if data.content.has_features:
            for m in self._graphs:
                self.closed_forms[Expert("{}, ridge", m)] = cache(partial(experts.ridge, m))

    def spectral(self, shares: Mapping[str, float], sweeps: int) -> dict[Expert, Builder]:
        both = cache(partial(self._experts.spectral, self._graphs, shares, sweeps))
        return {
            Expert(f"spectral, rank {rank}"): partial(lambda rank: both()[rank], rank)
            for rank in RANKS
        }

    def of_order(self) -> dict[Expert, Builder]:
        """Experts that know no order join as they would score the end of a history."""
        order = Order(self._data)
        whole: dict[Expert, Builder] = {
            Expert("forward"): cache(order.forward),
            Expert("backward"): cache(order.backward),
        }
        ends: dict[Expert, Builder] = {Expert("two hops"): cache(order.two_hops)}
        for m, graph in self._graphs.items():
            ends[Expert("{}, then order", m)] = cache(partial(order.before, graph))
            ends[Expert("order, then {}", m)] = cache(partial(order.after, graph))
        ends |= {x: build for x, build in self.sparse.items() if x.kind in ("co-occurrence", "{}")}
        ends |= {x: build for x, build in self.closed_forms.items() if x.modality}
        found = {
            replace(expert, decay=decay): partial(with_decay, build, decay)
            for expert, build in (whole | ends).items()
            for decay in DECAYS
            if decay != 1 or expert in whole
        }
        return {**found, Expert("recent popularity"): order.recent_popularity}

    def again(self) -> dict[Expert, Builder]:
        """Each user's own items."""
        own = SparseWeights(sparse.eye_array(self._data.items, dtype=np.float32, format="csr"))
        decays = list(DECAYS) if self._data.has_times else [1]
        return {Expert("again", decay=x): partial(replace, own, decay=x) for x in decays}
