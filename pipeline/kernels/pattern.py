"""Where a sparse matrix has entries, and the raw products over them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import sparse


@dataclass(frozen=True, eq=False)
class Pattern:
    """CSR positions, with sorted columns in each row. Methods here work outside autograd."""

    starts: Tensor
    columns: Tensor
    shape: tuple[int, int]

    @classmethod
    def from_sorted(cls, sources: Tensor, columns: Tensor, shape: tuple[int, int]) -> "Pattern":
        bounds = torch.arange(shape[0] + 1, device=sources.device)
        return cls(torch.searchsorted(sources.contiguous(), bounds), columns.int(), shape)

    @cached_property
    def all_rows(self) -> Tensor:
        return torch.arange(self.shape[0], device=self.starts.device)

    @cached_property
    def sources(self) -> Tensor:
        """The row of each edge."""
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.columns))

    @cached_property
    def targets(self) -> Tensor:
        """The column of each edge, as an index."""
        return self.columns.long()

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transposed pattern, and where each of its edges lies in this one."""
        order = torch.argsort(self.targets, stable=True)
        shape = (self.shape[1], self.shape[0])
        return Pattern.from_sorted(self.targets[order], self.sources[order], shape), order

    def product(
        self,
        values: Tensor,
        x: Tensor,
        rows: Tensor | None = None,
        plus: Tensor | None = None,
        scale: float = 1.0,
    ) -> Tensor:
        """scale * (G @ x + plus)[rows]."""
        if not is_compiled(x):
            whole = self._portable_product(values, x)
            whole = whole if plus is None else whole + plus
            return scale * (whole if rows is None else whole[rows])
        rows = self.all_rows if rows is None else rows
        out = x.new_empty(len(rows), x.shape[1])
        addend = x[:0] if plus is None else plus
        operands = map(view, (self.starts, self.columns, values, rows, x, addend))
        sparse.product(*operands, scale, view(out))
        return out

    def transposed_product(self, values: Tensor, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """G[rows].T @ x."""
        if rows is not None and is_compiled(x):
            out = x.new_empty(self.shape[1], x.shape[1])
            operands = map(view, (self.starts, self.columns, values, rows, x))
            sparse.transposed_product(*operands, torch.get_num_threads(), view(out))
            return out
        transposed, order = self.transposed
        return transposed.product(values.index_select(0, order), self._spread(x, rows))

    def edge_dots(self, a: Tensor, b: Tensor, rows: Tensor | None = None) -> Tensor:
        """(a @ b.T) at the edges, where `a` holds only the distinct `rows` and is else zero."""
        if not is_compiled(a):
            return (self._spread(a, rows)[self.sources] * b[self.targets]).sum(1)
        out = a.new_zeros(len(self.columns))
        rows = self.all_rows if rows is None else rows
        sparse.edge_dots(*map(view, (self.starts, self.columns, rows, a, b, out)))
        return out

    def _spread(self, x: Tensor, rows: Tensor | None) -> Tensor:
        return x if rows is None else x.new_zeros(self.shape[0], x.shape[1]).index_add_(0, rows, x)

    def _portable_product(self, values: Tensor, x: Tensor) -> Tensor:
        if x.is_mps:  # It has no CSR product.
            messages = values[:, None] * x[self.targets]
            return x.new_zeros(self.shape[0], x.shape[1]).index_add_(0, self.sources, messages)
        matrix = torch.sparse_csr_tensor(
            self.starts, self.targets, values.detach(), self.shape, check_invariants=False
        )
        return matrix @ x.detach()
