"""Tables and layers, with the papers' initialisations."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData

Init = Literal["xavier_uniform", "xavier_normal", "normal"]
Start = Literal[Init, "spectral"]
# Added to each degree, so that the directions describe communities and not a few quiet nodes.
_DAMPING = 10
_FILL: dict[Init, Callable[[Tensor], Tensor]] = {
    "xavier_uniform": nn.init.xavier_uniform_,
    "xavier_normal": nn.init.xavier_normal_,
    "normal": partial(nn.init.normal_, std=0.1),
}


def table(rows: int, width: int, init: Init = "xavier_uniform") -> nn.Parameter:
    return nn.Parameter(_FILL[init](torch.empty(rows, width)))


def id_table(
    data: TrainingData, width: int, init: Start = "xavier_uniform", spread: float = 0.15
) -> nn.Parameter:
    """E = [E_U; E_I], each initialised by its own size. A spectral start has this `spread`."""
    if init == "spectral":
        noise = torch.randn(data.users + data.items, width)
        return nn.Parameter(spread * (_spectrum(data, width) + 0.05 * noise))
    halves = [table(rows, width, init).data for rows in (data.users, data.items)]
    return nn.Parameter(torch.cat(halves))


def _spectrum(data: TrainingData, width: int) -> Tensor:
    """[U; V] Σ^1.5 for the damped R̂'s strongest directions, at a deviation of 1."""
    by_user, by_item = ((data.matrix.sum(axis) + _DAMPING) ** -0.5 for axis in (1, 0))
    r = Graph.from_scipy(data.matrix * by_user[:, None] * by_item, torch.device("cpu"))
    v = torch.randn(data.items, width + 32)
    for _ in range(6):
        v = torch.linalg.qr(r.transposed_times(r @ r.transposed_times(r @ v))).Q
    squares, turn = torch.linalg.eigh((u := r @ v).T @ u)
    values = squares[-width:].clamp(min=1e-12).sqrt()
    turn = turn[:, -width:]
    rows = torch.cat([u @ turn / values, v @ turn]) * values**1.5
    return nn.functional.pad(rows / rows.std(), (0, width - len(values)))


class Linear(nn.Module):
    """x W + b, started as PyTorch's layer is unless `init` says otherwise."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, init: Init | None = None
    ) -> None:
        super().__init__()
        start = partial(nn.init.uniform_, a=-(inputs**-0.5), b=inputs**-0.5)
        self.weight = nn.Parameter((_FILL[init] if init else start)(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(start(torch.empty(outputs))) if bias else None

    def forward(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        return linear(x, self.weight, self.bias, rows)


class Projection(nn.Module):
    """Lin(F) for the given items, or for all."""

    features: Tensor

    def __init__(
        self, features: Tensor, width: int, trainable: bool = False, init: Init | None = None
    ) -> None:
        super().__init__()
        self.features = nn.Parameter(features.clone()) if trainable else features
        self.linear = Linear(features.shape[1], width, init=init)

    def forward(self, items: Tensor | None = None) -> Tensor:
        return self.linear(self.features, items)


def projections(
    content: Content, width: int, may_train: bool = True, init: Init | None = None
) -> nn.ModuleDict:
    """One for each modality. `may_train` is false where the paper keeps its features frozen."""
    trainable = may_train and content.trainable
    return per_modality(content, lambda m: Projection(content.features(m), width, trainable, init))


def per_modality(content: Content, build: Callable[[str], nn.Module]) -> nn.ModuleDict:
    return nn.ModuleDict({modality: build(modality) for modality in content.modalities})


def gate(width: int) -> nn.Module:
    """g(X) = sigmoid(Lin(X))."""
    return nn.Sequential(Linear(width, width), nn.Sigmoid())


def joined_features(content: Content) -> Tensor:
    """The modalities side by side, each scaled to a mean row length of 1 so that none dominates."""
    tables = [content.features(modality) for modality in content.modalities]
    return torch.cat([x / x.norm(dim=1).mean().clamp(min=1e-12) for x in tables], dim=1)
