"""Random tensors. All are drawn from PyTorch's global seed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import sampling


def next_seed() -> int:
    return int(torch.randint(2**62, ()))


def uniform_like(x: Tensor) -> Tensor:
    """Uniform on [0, 1)."""
    if not is_compiled(x):
        return torch.rand_like(x)
    out = x.new_empty(x.shape)
    sampling.uniform(next_seed(), view(out).ravel())
    return out


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    if rate == 0 or not training:
        return x
    return _Dropout.apply(x, rate, next_seed()) if is_compiled(x) else functional.dropout(x, rate)


def _masked(x: Tensor, rate: float, seed: int) -> Tensor:
    out = x.new_empty(x.shape)
    sampling.dropout(view(x).ravel(), rate, seed, view(out).ravel())
    return out


class _Dropout(torch.autograd.Function):
    """The mask is never stored: the backward pass hashes it again from the seed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.mask = rate, seed
        return _masked(x, rate, seed)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return _masked(upstream, *ctx.mask), None, None
