"""The softmax denominator of contrastive losses."""

from typing import Any

import torch
from torch import Tensor

from pipeline.kernels.dense import linear, transposed_times
from pipeline.kernels.ranking import row_blocks


def log_partition(
    anchors: Tensor,
    anchor_weights: Tensor,
    candidates: Tensor,
    candidate_weights: Tensor,
    temperature: float,
) -> Tensor:
    """Σ_a w_a log Σ_b v_b exp(x_a · y_b / τ) for unit rows, a block of anchors at a time."""
    return _LogPartition.apply(anchors, anchor_weights, candidates, candidate_weights, temperature)


class _LogPartition(torch.autograd.Function):
    """The result is a scalar, so each block's gradients are taken while it is still in cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, y: Tensor, v: Tensor, temperature: float) -> Tensor:
        # Cosines are at most 1, so this shift rules out overflow without a pass for the maximum.
        shift = v.log() - 1 / temperature
        scaled = (y / temperature).T.contiguous()
        result, for_x, for_y = w.sum() / temperature, torch.empty_like(x), torch.zeros_like(y)
        for block in row_blocks(len(x), len(y), x.device):
            terms = linear(x[block], scaled, shift).exp_()
            sums = terms.sum(1)
            result += w[block] @ sums.log()
            weights = (w[block] / sums / temperature)[:, None]
            for_x[block] = weights * linear(terms, y)
            for_y += transposed_times(terms, weights * x[block])
        ctx.save_for_backward(for_x, for_y)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, Tensor, None, None]:
        for_x, for_y = ctx.saved_tensors
        return upstream * for_x, None, upstream * for_y, None, None
