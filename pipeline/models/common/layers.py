"""Tables and layers, with the papers' initialisations."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from pipeline.kernels.dense import linear
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData

Init = Literal["xavier_uniform", "xavier_normal", "normal"]
_FILL: dict[Init, Callable[[Tensor], Tensor]] = {
    "xavier_uniform": nn.init.xavier_uniform_,
    "xavier_normal": nn.init.xavier_normal_,
    "normal": partial(nn.init.normal_, std=0.1),
}


def table(rows: int, width: int, init: Init = "xavier_uniform") -> nn.Parameter:
    return nn.Parameter(_FILL[init](torch.empty(rows, width)))


def id_table(data: TrainingData, width: int, init: Init = "xavier_uniform") -> nn.Parameter:
    """E = [E_U; E_I], each initialised by its own size."""
    halves = [table(rows, width, init).data for rows in (data.users, data.items)]
    return nn.Parameter(torch.cat(halves))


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
