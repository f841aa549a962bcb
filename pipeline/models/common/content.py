"""Item features and their neighbour graphs, built once for every model that asks."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from pipeline.kernels.graph import Graph
from pipeline.kernels.neighbours import nearest_neighbours
from pipeline.messages.errors import UserError
from pipeline.models.common.closed_forms import KernelMap

Neighbours = tuple[Tensor, Tensor]
NeighbourSearch = Callable[[Tensor, int], Neighbours]


class Content:
    def __init__(
        self,
        features: Mapping[str, Tensor] | None = None,
        neighbours: Mapping[str, Neighbours] | None = None,
        search: NeighbourSearch = nearest_neighbours,
        trainable: bool = False,
        reduce: Callable[[Tensor], Tensor] = lambda features: features,
    ) -> None:
        """`neighbours` supplies ready lists, best first, in place of a search of the features."""
        self._features = dict(features or {})
        self._neighbours = dict(neighbours or {})
        self._search = search
        self._reduce = reduce
        self._reduced: dict[str, Tensor] = {}
        self._kernels: dict[str, Tensor] = {}
        self.trainable = trainable
        """Whether the models whose papers train the feature tables do so."""
        self.modalities = list(self._features or self._neighbours)

    def features(self, modality: str) -> Tensor:
        """What models project. Neighbours always come from the features before `reduce`."""
        if modality not in self._reduced:
            self._reduced[modality] = self._reduce(self.extracted(modality))
        return self._reduced[modality]

    def kernel_features(self, modality: str) -> Tensor:
        if modality not in self._kernels:
            features = self.extracted(modality)
            self._kernels[modality] = KernelMap.of(features)(features)
        return self._kernels[modality]

    @property
    def has_features(self) -> bool:
        return bool(self._features)

    @property
    def width(self) -> int:
        return sum(self.features(modality).shape[1] for modality in self._features)

    @property
    def most_neighbours(self) -> int:
        """The largest k that can be asked for."""
        if self._features:
            return min(len(x) for x in self._features.values())
        return min((items.shape[1] for items, _ in self._neighbours.values()), default=0)

    def neighbours(self, modality: str, k: int) -> Neighbours:
        """Each item's k most similar items, itself included, and their cosines."""
        known = self._neighbours.get(modality)
        if known is None or known[0].shape[1] < min(k, len(known[0])):
            known = self._neighbours[modality] = self._search(self.extracted(modality), k)
        return known[0][:, :k], known[1][:, :k]

    def knn(self, modality: str, k: int) -> Graph:
        """Cosines as weights."""
        return neighbour_graph(*self.neighbours(modality, k))

    def mixed_knn(self, k: int, visual_weight: float) -> Graph:
        """Σ_m share_m bin_k(F_m), where bin_k gives each neighbour the weight 1/k."""
        lists = []
        weights = []
        for modality, share in self.shares(visual_weight).items():
            items, cosines = self.neighbours(modality, k)
            lists.append(items)
            weights.append(torch.full_like(cosines, share / items.shape[1]))
        return neighbour_graph(torch.cat(lists, dim=1), torch.cat(weights, dim=1))

    def extracted(self, modality: str) -> Tensor:
        if modality not in self._features:
            raise UserError(f"The {modality} features themselves are needed, not only their graph.")
        return self._features[modality]

    def weights(self, given: Mapping[str, float]) -> dict[str, float]:
        """1 for each modality that `given` leaves out. Those without weight are dropped."""
        if unknown := given.keys() - set(self.modalities):
            raise UserError(f"weights names {min(unknown)}. Valid: {', '.join(self.modalities)}")
        if not (kept := {m: weight for m in self.modalities if (weight := given.get(m, 1))}):
            raise UserError("weights must be above 0 for some modality.")
        return kept

    def shares(self, visual: float) -> dict[str, float]:
        """Weights that sum to 1. `visual` stands to each other modality as visual to 1 - visual."""
        weights = {m: visual if m == "visual" else 1 - visual for m in self.modalities}
        total = sum(weights.values())
        return {m: x / total if total else 1 / len(weights) for m, x in weights.items()}


def neighbour_graph(items: Tensor, weights: Tensor) -> Graph:
    count, k = items.shape
    sources = torch.arange(count, device=items.device).repeat_interleave(k)
    return Graph.from_edges(sources, items.flatten(), weights.flatten(), (count, count))
