"""A sparse matrix whose products are differentiable, in its weights too."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.pattern import Pattern
from pipeline.kernels.rows import add_rows_


@dataclass(frozen=True, eq=False)
class Graph:
    """`graph @ x` is a product; `graph[rows] @ x` computes those distinct rows of it alone."""

    pattern: Pattern
    values: Tensor
    symmetric: bool = False
    rows: Tensor | None = None

    @classmethod
    def from_scipy(cls, matrix: sparse.sparray, device: torch.device) -> "Graph":
        matrix = sparse.csr_array(matrix).sorted_indices()
        starts = torch.tensor(matrix.indptr, dtype=torch.int64, device=device)
        columns = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
        values = torch.tensor(matrix.data, dtype=torch.float32, device=device)
        return cls(Pattern(starts, columns, matrix.shape), values)

    @classmethod
    def from_edges(
        cls,
        sources: Tensor,
        targets: Tensor,
        values: Tensor,
        shape: tuple[int, int],
        reduce: str = "sum",
    ) -> "Graph":
        """The weights of repeated edges add up, unless `reduce` says otherwise."""
        keys, edge = torch.unique(sources * shape[1] + targets, return_inverse=True)
        merged = values.new_zeros(len(keys)).scatter_reduce(
            0, edge, values, reduce, include_self=False
        )
        return cls(Pattern.from_sorted(keys // shape[1], keys % shape[1], shape), merged)

    def to_scipy(self) -> sparse.csr_array:
        parts = (self.values.detach(), self.pattern.columns, self.pattern.starts)
        return sparse.csr_array(tuple(part.cpu().numpy() for part in parts), self.pattern.shape)

    def __getitem__(self, rows: Tensor) -> "Graph":
        return replace(self, rows=rows)

    def __matmul__(self, x: Tensor) -> Tensor:
        return _Product.apply(self.values, x, self)

    def __add__(self, other: "Graph") -> "Graph":
        return self._union(other, "sum")

    def maximum(self, other: "Graph") -> "Graph":
        """The larger weight, over the union of the edges."""
        return self._union(other, "amax")

    def _union(self, other: "Graph", reduce: str) -> "Graph":
        sources = torch.cat([self.pattern.sources, other.pattern.sources])
        targets = torch.cat([self.pattern.targets, other.pattern.targets])
        values = torch.cat([self.values, other.values])
        return Graph.from_edges(sources, targets, values, self.pattern.shape, reduce)

    def scaled(self, factor: float | Tensor) -> "Graph":
        return replace(self, values=factor * self.values)

    def weighted(self, values: Tensor) -> "Graph":
        """The same edges with other weights."""
        return Graph(self.pattern, values)

    def detach(self) -> "Graph":
        return replace(self, values=self.values.detach())

    def keep(self, edges: Tensor) -> "Graph":
        """The edges where the mask is true."""
        kept_before = torch.nn.functional.pad(edges.cumsum(0), (1, 0))
        kept = edges.nonzero()[:, 0]
        old = self.pattern
        pattern = Pattern(kept_before[old.starts], old.columns.index_select(0, kept), old.shape)
        return Graph(pattern, self.values.index_select(0, kept))

    def at_sources(self, per_node: Tensor) -> Tensor:
        """For each edge, the entry of its row."""
        return per_node.index_select(0, self.pattern.sources)

    def at_targets(self, per_node: Tensor) -> Tensor:
        """For each edge, the entry of its column."""
        return per_node.index_select(0, self.pattern.targets)

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        """For each edge from r to c, a[r] · b[c]."""
        return _EdgeDots.apply(a, b, self.pattern)

    def degrees(self) -> Tensor:
        """Row sums."""
        zeros = self.values.new_zeros(self.pattern.shape[0])
        return zeros.scatter_add(0, self.pattern.sources, self.values)

    def row_normalized(self) -> "Graph":
        """D^-1 G."""
        return self.weighted(self.values * self.at_sources(_power(self.degrees(), -1.0)))

    def sym_normalized(self) -> "Graph":
        """D^-1/2 G D^-1/2, with the row sums on both sides."""
        scale = _power(self.degrees(), -0.5)
        return replace(self, values=self.values * (self.at_sources(scale) * self.at_targets(scale)))

    def transposed_times(self, x: Tensor) -> Tensor:
        """G.T @ x, outside autograd."""
        if self.symmetric and self.rows is None:
            return self.pattern.product(self.values, x)
        return self.pattern.transposed_product(self.values, x, self.rows)


def light_convolution(graph: Graph, x: Tensor, layers: int, rows: Tensor | None = None) -> Tensor:
    """The given rows of (X + GX + ... + G^L X) / (L + 1), for a graph with constant weights."""
    return _LightConvolution.apply(x, graph, layers, rows)


def _power(degrees: Tensor, exponent: float) -> Tensor:
    """Empty rows stay zero, and so do their gradients."""
    present = degrees > 0
    return torch.where(present, degrees, 1.0).pow(exponent) * present


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph.detach()
        ctx.save_for_backward(x if values.requires_grad else None)
        return graph.pattern.product(values, x, graph.rows)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        graph = ctx.graph
        upstream = upstream.contiguous()
        for_values = for_x = None
        if ctx.needs_input_grad[0]:
            for_values = graph.pattern.edge_dots(upstream, ctx.saved_tensors[0], graph.rows)
        if ctx.needs_input_grad[1]:
            for_x = graph.transposed_times(upstream)
        return for_values, for_x, None


class _EdgeDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, pattern: Pattern) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(a, b)
        return pattern.edge_dots(a, b)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        a, b = ctx.saved_tensors
        return ctx.pattern.product(upstream, b), ctx.pattern.transposed_product(upstream, a), None


class _LightConvolution(torch.autograd.Function):
    """Horner's rule in both directions: nothing is saved, and each layer is one pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Graph, layers: int, rows: Tensor | None) -> Tensor:
        ctx.graph = graph
        ctx.layers = layers
        ctx.rows = rows
        partial = x = x.contiguous()
        for _ in range(layers - 1):
            partial = graph.pattern.product(graph.values, partial, plus=x)
        return graph.pattern.product(graph.values, partial, rows, plus=x, scale=1 / (layers + 1))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        graph = ctx.graph
        rows = ctx.rows
        partial = share = (upstream / (ctx.layers + 1)).contiguous()
        for layer in range(ctx.layers):
            step = graph[rows] if layer == 0 and rows is not None else graph
            partial = step.transposed_times(partial)
            partial = partial.add_(share) if rows is None else add_rows_(partial, rows, share)
        return partial, None, None, None
