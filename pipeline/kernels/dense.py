"""Dense products, with the rows of the left matrix optionally chosen by index."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import dense
from pipeline.kernels.rows import row_gradient, take

# A fixed number of partial sums keeps the result the same for any number of threads.
PARTIAL_SUMS = 8
_WIDE = 512


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, rows: Tensor | None = None
) -> Tensor:
    """x[rows] @ weight + bias."""
    # The kernel works on several rows at a time, and is slow on the one row of a request.
    if is_compiled(x) and (len(x if rows is None else rows) > 1 or weight.requires_grad):
        return _Linear.apply(x, weight, bias, rows)
    product = (x if rows is None else take(x, rows)) @ weight
    return product if bias is None else product + bias


def _transposed_times(x: Tensor, right: Tensor, rows: Tensor | None) -> Tensor:
    parts = x.new_zeros(PARTIAL_SUMS if x.shape[1] <= 1024 else 1, x.shape[1], right.shape[1])
    dense.transposed_rows_times(view(x).ravel(), _starts(x, rows), view(right), view(parts))
    return parts.sum(0) if len(parts) > 1 else parts[0]


def _starts(x: Tensor, rows: Tensor | None) -> NDArray[np.uint64]:
    if rows is None:
        return dense.offsets(len(x), x.shape[1])
    return (view(rows) * x.shape[1]).view(np.uint64)


def _times(x: Tensor, weight: Tensor, bias: Tensor | None, rows: Tensor | None) -> Tensor:
    starts = _starts(x, rows)
    out = x.new_empty(len(starts), weight.shape[1])
    offset = np.zeros(weight.shape[1], np.float32) if bias is None else view(bias)
    kernel = dense.rows_times_wide if weight.shape[1] > _WIDE else dense.rows_times
    kernel(view(x).ravel(), starts, view(weight), offset.reshape(1, -1), view(out))
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, rows: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(x, weight, rows)
        return _times(x, weight, bias, rows)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, rows = ctx.saved_tensors
        upstream = upstream.contiguous()
        for_x = for_weight = for_bias = None
        if ctx.needs_input_grad[0]:
            for_x = _times(upstream, weight.T, None, None)
            if rows is not None:
                for_x = row_gradient(x, rows, for_x)
        if ctx.needs_input_grad[1]:
            for_weight = _transposed_times(x, upstream, rows)
        if ctx.needs_input_grad[2]:
            for_bias = upstream.sum(0)
        return for_x, for_weight, for_bias, None
