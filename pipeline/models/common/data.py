"""What a model may learn from, and the graphs that follow from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.graph import Graph
from pipeline.kernels.pattern import Pattern
from pipeline.kernels.sampling import weighted_subset
from pipeline.models.common.batches import Nodes
from pipeline.models.common.content import Content
from pipeline.models.common.scorers import Scorer

# As a share of all rows.
HALF_LIFE = 0.05


def in_order(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """From events, oldest first: 1 for each user's latest item, 2 for the one before, and so on."""
    latest = pd.DataFrame({"user": users, "item": items})[::-1].drop_duplicates()
    steps = 1 + latest.groupby("user").cumcount().to_numpy(np.float32)
    return sparse.csr_array((steps, (latest["user"], latest["item"])), shape)


@dataclass(frozen=True, eq=False)
class TrainingData:
    matrix: sparse.csr_array
    """R: users x items, float32 ones."""
    content: Content = field(default_factory=Content)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    ratings: sparse.csr_array | None = None
    """R with stars in place of ones, where they are known."""
    unlisted: Tensor | None = None
    """True for items that validation lists leave out."""
    events: pd.DataFrame | None = None
    """R's entries, oldest first: `user` and `item` as numbers, and `timestamp` where known."""
    repeats: bool = False
    """Whether users take an item again. `events` then holds every time."""

    @property
    def has_times(self) -> bool:
        return self.events is not None and "timestamp" in self.events

    @cached_property
    def sequences(self) -> tuple[np.ndarray, np.ndarray]:
        """The events' users and items, user by user, oldest first."""
        if self.events is None:
            return self.matrix.nonzero()
        ordered = self.events.sort_values("user", kind="stable")
        return ordered["user"].to_numpy(), ordered["item"].to_numpy()

    @cached_property
    def order(self) -> sparse.csr_array:
        return in_order(*self.sequences, self.matrix.shape)

    @cached_property
    def masked(self) -> sparse.csr_array:
        """What a user is not recommended."""
        return (
            sparse.csr_array(self.matrix.shape, dtype=np.float32) if self.repeats else self.matrix
        )

    @cached_property
    def recent_degrees(self) -> np.ndarray:
        """Each item's rows, of which an older one counts for less."""
        if self.events is None or not self.has_times:
            return self.item_degrees
        age = 1 - self.events["timestamp"].rank(pct=True, na_option="top").to_numpy(float)
        return np.bincount(self.events["item"], 0.5 ** (age / HALF_LIFE), self.items).astype("f")

    def shown_to(self, scorer: Scorer) -> sparse.csr_array:
        return self.order if scorer.reads_order else self.history

    @property
    def history(self) -> sparse.csr_array:
        """What scorers are shown: the stars, or else ones."""
        return self.matrix if self.ratings is None else self.ratings

    @property
    def users(self) -> int:
        return self.matrix.shape[0]

    @property
    def items(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def item_degrees(self) -> np.ndarray:
        return np.bincount(self.matrix.indices, minlength=self.items).astype(np.float32)

    @cached_property
    def all_nodes(self) -> Nodes:
        index = torch.arange(self.users + self.items, device=self.device)
        return Nodes(index, index[: self.users], index[self.users :] - self.users)

    @cached_property
    def interactions(self) -> Graph:
        """R."""
        return Graph.from_scipy(self.matrix, self.device)

    @cached_property
    def adjacency(self) -> Graph:
        """A = [[0, R], [Rᵀ, 0]]."""
        blocks = sparse.block_array([[None, self.matrix], [self.matrix.T, None]])
        return replace(Graph.from_scipy(blocks, self.device), symmetric=True)

    @cached_property
    def normalized_adjacency(self) -> Graph:
        """Â = sym(A)."""
        return self.adjacency.sym_normalized()

    @cached_property
    def normalized_interactions(self) -> Graph:
        """R̂, the user-by-item block of Â."""
        return self.interactions.weighted(self.normalized_adjacency.values[: self.matrix.nnz])

    @cached_property
    def adjacency_with_loops(self) -> Graph:
        """A plus the identity."""
        nodes = self.all_nodes.index
        ones = torch.ones(len(nodes), device=self.device)
        return self.adjacency + Graph.from_edges(nodes, nodes, ones, self.adjacency.pattern.shape)

    def among_nodes(self, item_graph: Graph) -> Graph:
        """[[0, 0], [0, S]]: an item graph that applies to a table of all nodes."""
        starts = torch.nn.functional.pad(item_graph.pattern.starts, (self.users, 0))
        columns, size = item_graph.pattern.columns + self.users, self.users + self.items
        return Graph(Pattern(starts, columns, (size, size)), item_graph.values)

    def subgraph(self, kept: Tensor) -> Graph:
        """Â of the interactions where the mask is true, with their own degrees."""
        by_item = kept.index_select(0, self.interactions.pattern.transposed[1])
        return replace(
            self.adjacency.keep(torch.cat([kept, by_item])), symmetric=True
        ).sym_normalized()

    def pruned(self, share: float) -> Graph:
        """Â of a random share of the interactions, favouring those between quiet nodes."""
        weights = self.normalized_interactions.values
        return self.subgraph(weighted_subset(weights, int(share * len(weights))))
