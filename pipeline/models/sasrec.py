"""SASRec (Kang and McAuley, 2018): causal self-attention over a user's items, in their order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels import noise
from pipeline.kernels.contrast import log_partition
from pipeline.kernels.dense import linear
from pipeline.kernels.rows import normalize, take
from pipeline.messages.errors import UserError
from pipeline.models.common.base import LoopConfig, LoopModel
from pipeline.models.common.closed_forms import centred
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import table
from pipeline.models.common.scorers import Scorer
from pipeline.models.common.sequences import NextItems, Packed, pack
from pipeline.settings import Range, Space, log_range

Weights = Mapping[str, Tensor]


class SASRecConfig(LoopConfig):
    layers: int = Field(2, ge=1)
    heads: int = Field(2, ge=1)
    length: int = Field(50, ge=1, le=1000)
    """How many of a user's latest items it reads."""
    dropout: float = Field(0.3, ge=0, lt=1)
    items: Literal["ids", "features", "both"] = "both"
    """What stands for an item. Without features, `both` is `ids`."""
    negatives: int = Field(1024, ge=1)
    """A batch's sample for the softmax, which is exact where there are no more items."""
    temperature: float = Field(0.07, ge=0.03)

    space: ClassVar[Space] = {
        "learning_rate": log_range(3e-4, 1e-2),
        "dropout": Range(low=0.1, high=0.6),
        "temperature": log_range(0.04, 0.2),
    }

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.factors % self.heads:
            raise ValueError("factors must be a multiple of heads")
        return self


def states(x: Tensor, packed: Packed, w: Weights, heads: int, dropout: float) -> Tensor:
    """From each place's item vector to its prediction of the next, at unit length."""
    (rows, width) = packed.items.shape
    mask = packed.may_attend[:, None]

    def norm(h: Tensor) -> Tensor:
        return functional.layer_norm(h, h.shape[1:])

    h = x * x.shape[1] ** 0.5 + functional.embedding(packed.positions.flatten(), w["positions"])
    h = noise.dropout(h, dropout)
    for layer in range(len(w["attend"])):
        qkv = linear(norm(h), w["attend"][layer]).view(rows, width, 3, heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        seen = (
            functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).reshape(h.shape)
        )
        h = h + noise.dropout(linear(seen, w["mix"][layer]), dropout)
        inner = linear(norm(h), w["inner"][layer], w["bias"][layer]).relu()
        h = h + noise.dropout(linear(inner, w["outer"][layer]), dropout)
    return normalize(norm(h))


@dataclass(frozen=True)
class NextItem(Scorer, saved_as="NextItem"):
    items: Tensor
    weights: dict[str, Tensor]
    heads: int

    @property
    def reads_order(self) -> bool:
        return True

    @property
    def device(self) -> torch.device:
        return self.items.device

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        sizes = np.diff(history.indptr)
        width = len(self.weights["positions"])
        oldest_first = np.lexsort((-history.data, np.arange(len(sizes)).repeat(sizes)))
        lengths = np.minimum(sizes, width)
        starts = history.indptr[1:] - lengths
        packed = pack(history.indices[oldest_first], starts, lengths, width).to(self.device)
        h = states(take(self.items, packed.items.flatten()), packed, self.weights, self.heads, 0)
        owners = packed.owners.flatten()
        last = h.new_zeros(len(sizes), h.shape[1])
        ends = (owners >= 0) & (packed.positions.flatten() == h.new_tensor(lengths)[owners] - 1)
        last[owners[ends]] = h[ends]
        return linear(last, self.items.T)


class SASRec(LoopModel):
    """The loss is a softmax over the cosines of each state with the items, divided by τ."""

    config: SASRecConfig
    uses_content = True
    needs_content = False

    @classmethod
    def reads_content(cls, config: SASRecConfig) -> bool:
        return config.items != "ids"

    def __init__(self, config: SASRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        d = config.factors
        content = data.content
        modalities = content.modalities if self.reads_content(config) else []
        if config.items == "features" and not modalities:
            raise UserError("sasrec's items is features, but there are none. Choose an extractor.")
        self.known = torch.tensor(data.item_degrees.nonzero()[0], device=data.device)
        shapes = {"attend": 3 * d, "mix": d, "inner": d, "outer": d}
        self.w = nn.ParameterDict({x: _layers(config.layers, d, n) for x, n in shapes.items()})
        self.w["bias"] = nn.Parameter(torch.zeros(config.layers, d))
        self.w["positions"] = table(config.length, d, "normal")
        self.ids = self.projection = None
        if modalities:
            self.features = torch.cat([centred(content.extracted(m)) for m in modalities], 1)
            self.features = self.features.to(data.device) / len(modalities) ** 0.5
            self.projection = table(self.features.shape[1], d, "normal")
        if config.items != "features":
            # An item without rows keeps its zeros, and stands by its features alone.
            self.ids = nn.Parameter(0.02 * torch.randn(data.items, d))
            self.ids.data[torch.tensor(data.item_degrees == 0)] = 0

    def batches(self, size: int) -> NextItems:
        if not len(found := NextItems(self.data, self.config.length, size)):
            raise UserError("sasrec needs users with two training rows or more.")
        return found

    def forward(self, items: Tensor) -> Tensor:
        parts = [] if self.ids is None else [take(self.ids, items)]
        if self.projection is not None:
            parts.append(linear(self.features, self.projection, rows=items))
        return normalize(sum(parts[1:], parts[0]))

    def candidates(self, certain: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's own items, then a sample of the others that is weighted to stand for all."""
        others = self.known[~torch.isin(self.known, certain)]
        sample = others[torch.randperm(len(others), device=others.device)[: self.config.negatives]]
        weights = torch.ones(len(certain) + len(sample), device=certain.device)
        weights[len(certain) :] = len(others) / max(1, len(sample))
        return torch.cat([certain, sample]), weights

    def loss(self, batch: tuple[Packed, Tensor]) -> Tensor:
        (packed, following) = batch
        config = self.config
        own, place = torch.cat([packed.items.flatten(), following]).unique(return_inverse=True)
        items, weights = self.candidates(own)
        y = self(items)
        x, wanted = take(y, place).split([packed.items.numel(), len(following)])
        h = states(x, packed, dict(self.w), config.heads, config.dropout)[
            packed.owners.flatten() >= 0
        ]
        each = torch.full_like(h[:, 0], 1 / len(h))
        partition = log_partition(h, each, y, weights, config.temperature)
        return partition - (h * wanted).sum(1).mean() / config.temperature

    @torch.no_grad()
    def scorer(self) -> NextItem:
        items = self(torch.arange(self.data.items, device=self.data.device))
        return NextItem(items, {key: x.clone() for key, x in self.w.items()}, self.config.heads)


def _layers(count: int, inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.stack([table(inputs, outputs).data for _ in range(count)]))
