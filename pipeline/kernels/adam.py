"""Adam without weight decay, equal to `torch.optim.Adam` up to rounding."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import adam
from pipeline.kernels.cpu.adam import BETA1, BETA2, EPSILON


class Adam:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in self._parameters]
        self._steps = [0] * len(self._parameters)

    def state(self) -> list[Any]:
        return [self._moments, self._steps]

    def restore(self, state: list[Any]) -> None:
        self._moments, self._steps = state

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply and clear the gradients. A parameter without one is left alone."""
        for index, parameter in enumerate(self._parameters):
            gradient = parameter.grad
            parameter.grad = None
            if gradient is None:
                continue
            self._steps[index] += 1
            correction = math.sqrt(1 - BETA2 ** self._steps[index])
            rate = learning_rate * correction / (1 - BETA1 ** self._steps[index])
            update = _compiled_update if is_compiled(parameter) else _portable_update
            update(parameter, *self._moments[index], gradient, rate, EPSILON * correction)


def _compiled_update(
    weights: Tensor, means: Tensor, squares: Tensor, gradient: Tensor, rate: float, epsilon: float
) -> None:
    if not weights.is_contiguous():
        raise ValueError("Parameters are updated in place, so they must be contiguous.")
    entries = np.empty(0, np.int32)
    if gradient.is_sparse:
        rows = gradient._indices()[0]
        gradient = gradient._values().contiguous()
        entries = adam.merge_repeats(view(rows), view(gradient), len(weights))
    width = weights.shape[-1]
    tables = (view(x).reshape(-1, width) for x in (weights, means, squares, gradient))
    adam.step(*tables, entries, rate, epsilon)


def _portable_update(
    weights: Tensor, means: Tensor, squares: Tensor, gradient: Tensor, rate: float, epsilon: float
) -> None:
    means.lerp_(gradient, 1 - BETA1)
    squares.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
    weights.addcdiv_(means, squares.sqrt().add_(epsilon), value=-rate)
