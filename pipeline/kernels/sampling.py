"""Draws over a sparse matrix's rows."""

import torch
from torch import Tensor

from pipeline.kernels import noise
from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import sampling
from pipeline.kernels.pattern import Pattern


def negatives(seen: Pattern, users: Tensor, candidates: Tensor) -> Tensor:
    """For each user, a uniform candidate outside their row. Each must have such a candidate."""
    out = torch.empty_like(users)
    if is_compiled(users):
        operands = map(view, (seen.starts, seen.columns, users, candidates))
        sampling.negatives(*operands, noise.next_seed(), view(out))
        return out
    width = seen.shape[1]
    seen_keys = seen.sources * width + seen.targets
    pending = torch.arange(len(users), device=users.device)
    while len(pending):
        out[pending] = candidates[torch.randint_like(pending, len(candidates))]
        keys = users[pending] * width + out[pending]
        places = torch.searchsorted(seen_keys, keys).clamp_(max=len(seen_keys) - 1)
        pending = pending[seen_keys[places] == keys]
    return out


def weighted_subset(weights: Tensor, size: int) -> Tensor:
    """A mask of `size` entries, drawn by weight without replacement."""
    arrival_times = -torch.log1p(-noise.uniform_like(weights)) / weights
    first = arrival_times.topk(size, largest=False, sorted=False).indices
    return torch.zeros_like(weights, dtype=torch.bool).index_fill_(0, first, True)


def distinct(values: Tensor, bound: int) -> tuple[Tensor, Tensor, Tensor]:
    """The sorted distinct values below `bound`, each value's place among them, and their counts."""
    if not is_compiled(values):
        found, places, counts = torch.unique(values, return_inverse=True, return_counts=True)
        return found, places, counts.float()
    places = torch.empty_like(values)
    found, counts = sampling.distinct(view(values), bound, view(places))
    return torch.from_numpy(found), places, torch.from_numpy(counts)
