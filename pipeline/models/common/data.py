"""What a model may learn from, and the graphs that follow from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import Events
from pipeline.kernels.graph import Graph
from pipeline.kernels.pattern import Pattern
from pipeline.kernels.sampling import weighted_subset
from pipeline.models.common.batches import Nodes
from pipeline.models.common.content import Content
from pipeline.models.common.scorers import Scorer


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
    events: Events | None = None
    """The log, of which both matrices are views."""
    repeats: bool = False
    """Whether users take an item again. `events` then holds every time."""
    foretells: bool = False
    """Whether the rows that judge a fit are later than their users' own, as in a split by time."""

    @classmethod
    def of(
        cls,
        events: Events,
        content: Content,
        device: torch.device,
        unlisted: Tensor | None = None,
        repeats: bool = False,
        foretells: bool = False,
    ) -> "TrainingData":
        return cls(
            matrix=events.ones,
            content=content,
            device=device,
            ratings=events.stars if "rating" in events else None,
            unlisted=unlisted,
            events=events,
            repeats=repeats,
            foretells=foretells,
        )

    @cached_property
    def log(self) -> Events:
        """The events, even if only a matrix was given."""
        return Events.of_matrix(self.matrix) if self.events is None else self.events

    @property
    def has_times(self) -> bool:
        return self.events is not None and "timestamp" in self.events

    @cached_property
    def sequences(self) -> tuple[np.ndarray, np.ndarray]:
        """The events' users and items, user by user, oldest first."""
        ordered = self.log.table.sort_values("user", kind="stable")
        return ordered["user"].to_numpy(), ordered["item"].to_numpy()

    @property
    def order(self) -> sparse.csr_array:
        return self.log.steps_back

    @cached_property
    def masked(self) -> sparse.csr_array:
        """What a user is not recommended. An item that was only looked at can be."""
        if self.repeats:
            return sparse.csr_array(self.matrix.shape, dtype=np.float32)
        return self.matrix if self.events is None else self.events.goals.ones

    @property
    def recent_degrees(self) -> np.ndarray:
        return self.log.faded_counts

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
        columns = item_graph.pattern.columns + self.users
        size = self.users + self.items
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
