"""Row lookups and row-wise functions."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import rowwise


def take(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows]. A parameter's gradient stays sparse, so its cost follows the batch."""
    return _Take.apply(table, rows) if is_compiled(table) else table.index_select(0, rows)


def normalize(x: Tensor) -> Tensor:
    """Rows scaled to unit length; zero rows stay zero."""
    return _Normalize.apply(x) if is_compiled(x) else functional.normalize(x, dim=1)


def squared_lengths(x: Tensor) -> Tensor:
    return _SquaredLengths.apply(x)


def margins(z: Tensor, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """z[user] · (z[positive] - z[negative]) for each triple."""
    if is_compiled(z):
        return _Margins.apply(z, user, positive, negative)
    return (take(z, user) * (take(z, positive) - take(z, negative))).sum(1)


def add_rows_(table: Tensor, rows: Tensor, x: Tensor) -> Tensor:
    """table[rows] += x, in place and outside autograd."""
    if not is_compiled(table):
        return table.index_add_(0, rows, x)
    rowwise.add_rows(view(table), view(rows), view(x), torch.get_num_threads())
    return table


def row_gradient(table: Tensor, rows: Tensor, gradient: Tensor) -> Tensor:
    """The gradient of a table whose `rows` received `gradient`."""
    if table.is_leaf and is_compiled(table):
        return torch.sparse_coo_tensor(rows[None], gradient, table.shape, check_invariants=False)
    return add_rows_(table.new_zeros(table.shape), rows, gradient)


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.save_for_backward(table, rows)
        out = table.new_empty(len(rows), table.shape[1])
        rowwise.gather(view(table), view(rows), view(out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        table, rows = ctx.saved_tensors
        return row_gradient(table, rows, upstream.contiguous()), None


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        unit = x.new_empty(x.shape)
        inverse_lengths = x.new_empty(len(x))
        rowwise.normalize(view(x), view(inverse_lengths), view(unit))
        ctx.save_for_backward(unit, inverse_lengths)
        return unit

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        unit, inverse_lengths = ctx.saved_tensors
        out = torch.empty_like(unit)
        rowwise.normalize_gradient(view(unit), view(inverse_lengths), view(upstream), view(out))
        return out


class _SquaredLengths(torch.autograd.Function):
    """One pass each way, where autograd's own product and sum take five."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return torch.linalg.vector_norm(x, dim=1).square_()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * upstream)[:, None]


class _Margins(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, *triples: Tensor) -> Tensor:
        ctx.save_for_backward(z, *triples)
        out = z.new_empty(len(triples[0]))
        rowwise.margins(view(z), *map(view, triples), view(out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        z = ctx.saved_tensors[0]
        out = z.new_zeros(z.shape)
        rowwise.margins_gradient(*map(view, ctx.saved_tensors), view(upstream), view(out))
        return out, None, None, None
