"""The softmax denominator of contrastive losses."""

from typing import Any

import torch
from torch import Tensor

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import contrast
from pipeline.kernels.dense import PARTIAL_SUMS

_CPU_ANCHORS = 128
_ACCELERATOR_TERMS = 1 << 26


def log_partition(
    anchors: Tensor,
    anchor_weights: Tensor,
    candidates: Tensor,
    candidate_weights: Tensor,
    temperature: float,
) -> Tensor:
    """Σ_a w_a log Σ_b v_b exp(x_a · y_b / τ) for unit rows, a block of anchors at a time."""
    return _LogPartition.apply(anchors, anchor_weights, candidates, candidate_weights, temperature)


def _terms(y: Tensor, shift: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    terms = torch.addmm(shift[:, None], y, anchors).exp_()
    return terms, terms.sum(0), terms.T @ y


def _compiled_terms(y: Tensor, shift: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    width, count = anchors.shape
    terms = y.new_empty(len(y), count)
    sums = y.new_zeros(PARTIAL_SUMS, count)
    pulls = y.new_zeros(PARTIAL_SUMS, count, width)
    contrast.exponentials(*map(view, (y, shift, anchors, terms, sums, pulls)))
    return terms, sums.sum(0), pulls.sum(0)


class _LogPartition(torch.autograd.Function):
    """The result is a scalar, so each block's gradients are taken while it is still in cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, y: Tensor, v: Tensor, temperature: float) -> Tensor:
        # Cosines are at most 1, so this shift rules out overflow without a pass for the maximum.
        shift = v.log() - 1 / temperature
        x, y = x.contiguous(), y.contiguous()
        result = w.sum() / temperature
        for_x = torch.empty_like(x)
        for_y = torch.zeros_like(y)
        compiled = is_compiled(x)
        size = _CPU_ANCHORS if compiled else max(1, _ACCELERATOR_TERMS // len(y))
        for block in (slice(start, start + size) for start in range(0, len(x), size)):
            anchors = (x[block] / temperature).T
            terms, sums, pulls = (_compiled_terms if compiled else _terms)(y, shift, anchors)
            result += w[block] @ sums.log()
            weights = (w[block] / sums / temperature)[:, None]
            for_x[block] = weights * pulls
            if compiled:
                contrast.add_product(view(terms), view(weights * x[block]), view(for_y))
            else:
                for_y.addmm_(terms, weights * x[block])
        ctx.save_for_backward(for_x, for_y)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, Tensor, None, None]:
        for_x, for_y = ctx.saved_tensors
        return upstream * for_x, None, upstream * for_y, None, None
