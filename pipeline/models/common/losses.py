"""Loss terms. Each takes one row for each of the batch's nodes."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels.rows import margins
from pipeline.models.common.batches import Batch

Penalty = Literal["squared", "frobenius"]


def bpr(z: Tensor, batch: Batch) -> Tensor:
    """The mean of softplus(s(u, j) - s(u, i))."""
    return -functional.logsigmoid(margins(z, batch.user, batch.positive, batch.negative)).mean()


def squared(x: Tensor, batch: Batch) -> Tensor:
    """Σ‖x‖² / 2B over the rows u, i and j. An `x` of the users alone covers the rows u."""
    return batch.counts[: len(x)] @ (x * x).sum(1) / (2 * batch.size)


def frobenius(x: Tensor, batch: Batch, *roles: Tensor) -> Tensor:
    """(‖x_u‖ + ‖x_i‖ + ‖x_j‖) / B with unsquared norms, or over the given roles alone."""
    squares = (x * x).sum(1)
    rows = torch.stack(roles or (batch.user, batch.positive, batch.negative))
    return squares.index_select(0, rows.flatten()).view_as(rows).sum(1).sqrt().sum() / batch.size


def penalty(kind: Penalty, x: Tensor, batch: Batch) -> Tensor:
    return squared(x, batch) if kind == "squared" else frobenius(x, batch)
