"""Loss terms. Each takes one row for each of the batch's nodes."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels.contrast import log_partition
from pipeline.kernels.rows import margins, normalize, squared_lengths, take
from pipeline.models.common.batches import Batch

Penalty = Literal["squared", "frobenius"]
TEMPERATURE = 0.2


def bpr(z: Tensor, batch: Batch) -> Tensor:
    """The mean of softplus(s(u, j) - s(u, i))."""
    return -functional.logsigmoid(margins(z, batch.user, batch.positive, batch.negative)).mean()


def squared(x: Tensor, batch: Batch) -> Tensor:
    """Σ‖x‖² / 2B over the rows u, i and j. An `x` of the users alone covers the rows u."""
    return batch.counts[: len(x)] @ squared_lengths(x) / (2 * batch.size)


def frobenius(x: Tensor, batch: Batch, *roles: Tensor) -> Tensor:
    """(‖x_u‖ + ‖x_i‖ + ‖x_j‖) / B with unsquared norms, or over the given roles alone."""
    squares = squared_lengths(x)
    rows = torch.stack(roles or (batch.user, batch.positive, batch.negative))
    return squares.index_select(0, rows.flatten()).view_as(rows).sum(1).sqrt().sum() / batch.size


def penalty(kind: Penalty, x: Tensor, batch: Batch) -> Tensor:
    return squared(x, batch) if kind == "squared" else frobenius(x, batch)


def mean_square(x: Tensor, batch: Batch) -> Tensor:
    """Ω = mean(x_u²) + (mean(x_i²) + mean(x_j²)) / 2; the first term for an `x` of users alone."""
    users, items = batch.split(batch.counts)
    weights = torch.cat([users, items / 2])[: len(x)]
    return weights @ squared_lengths(x) / (batch.size * x.shape[1])


def nce(x: Tensor, y: Tensor, counts: Tensor, everyone: Tensor | None = None) -> Tensor:
    """InfoNCE for rows that occur `counts` times, against one another or against `everyone`."""
    x, y = normalize(x), normalize(y)
    rivals = (y, counts) if everyone is None else (normalize(everyone), x.new_ones(len(everyone)))
    matches = counts @ (x * y).sum(1) / TEMPERATURE
    return (log_partition(x, counts, *rivals, TEMPERATURE) - matches) / counts.sum()


def contrast(x: Tensor, y: Tensor, batch: Batch, repeats: bool = True) -> Tensor:
    """NCE over the batch's users, plus NCE over its positive items."""
    terms = []
    for rows, counts in map(batch.distinct, (batch.user, batch.positive)):
        terms.append(nce(take(x, rows), take(y, rows), counts if repeats else counts.sign()))
    return terms[0] + terms[1]


def contrast_with_all(x: Tensor, y: Tensor, batch: Batch, users: int) -> Tensor:
    """The same for a `y` of all nodes, whose users and items are the rivals."""
    own = take(y, batch.index)
    terms = []
    sides = y.split([users, len(y) - users])
    for role, everyone in zip((batch.user, batch.positive), sides, strict=True):
        rows, counts = batch.distinct(role)
        terms.append(nce(take(x, rows), take(own, rows), counts, everyone))
    return terms[0] + terms[1]
