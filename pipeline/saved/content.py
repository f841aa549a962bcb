"""The items' features as a saved model keeps them: enough to place new items, and to search."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.errors import UserError
from pipeline.kernels.dense import linear
from pipeline.kernels.rows import normalize
from pipeline.models.common.closed_forms import KernelMap, ridge_factors
from pipeline.models.common.scorers import LowRank
from pipeline.saved.encoders import Encoder
from pipeline.store.arrays import Savable

RANK, PENALTY, USUAL_SCALE = 256, 3, 0.7

# By modality: the items that have one, and their vectors.
Vectors = Mapping[str, tuple[pd.Index, np.ndarray]]


@dataclass(frozen=True)
class ItemContent(Savable):
    items: list[str]
    maps: dict[str, KernelMap]
    coordinates: dict[str, Tensor]
    """Each map's result, with a row for each item."""
    encoders: dict[str, Encoder]
    searched: dict[str, Tensor]
    """Unit vectors of the modality whose encoder reads words, if there is one."""
    weights: dict[str, float]
    scale: float = USUAL_SCALE
    """How far a new item's score is trusted beside the known ones'."""

    @classmethod
    def of(
        cls, items: pd.Index, features: Mapping[str, np.ndarray], encoders: Mapping[str, Encoder]
    ) -> "ItemContent":
        maps, coordinates = {}, {}
        for modality, x in features.items():
            whole = KernelMap.of(torch.from_numpy(x))
            phi = whole(torch.from_numpy(x))
            strongest = torch.linalg.eigh(linear(phi.T, phi)).eigenvectors[:, -RANK:]
            maps[modality] = replace(whole, projection=linear(whole.projection, strongest))
            coordinates[modality] = linear(phi, strongest)
        able = [m for m, encoder in encoders.items() if encoder.reads_words]
        first = sorted(able, key=lambda m: encoders[m].request["kind"] != "text")[:1]
        searched = {m: normalize(torch.from_numpy(features[m])) for m in first}
        weights = dict.fromkeys(maps, 1 / len(maps))
        return cls(items.tolist(), maps, coordinates, dict(encoders), searched, weights)

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.items, dtype="str")

    def with_items(self, ids: pd.Index, vectors: Vectors) -> "ItemContent":
        """Where an item lacks a modality, its others count for more."""
        rows = {m: x.new_zeros(len(ids), x.shape[1]) for m, x in self.coordinates.items()}
        unit = {m: x.new_zeros(len(ids), x.shape[1]) for m, x in self.searched.items()}
        present = torch.zeros(len(ids), 1)
        for modality, (own, x) in vectors.items():
            if x.shape[1] != (width := len(self.maps[modality].mean)):
                raise UserError(
                    f"The model's {modality} vectors have {width} values, and these have "
                    f"{x.shape[1]}. Encode them with the same extractor."
                )
            places, values = ids.get_indexer(own), torch.tensor(x)
            rows[modality][places] = self.maps[modality](values)
            present[places] += self.weights[modality]
            if modality in unit:
                unit[modality][places] = normalize(values)
        kept, share = torch.tensor(~self.index.isin(ids)), present.clamp(min=0.1)
        return replace(
            self,
            items=[*self.index[kept.numpy()], *ids],
            coordinates={
                m: torch.cat([x[kept], rows[m] / share]) for m, x in self.coordinates.items()
            },
            searched={m: torch.cat([x[kept], unit[m]]) for m, x in self.searched.items()},
        )

    def regression(self, modality: str, items: pd.Index, is_known: Tensor) -> LowRank:
        """Of the known items' takers on their features. `is_known` covers the first of `items`."""
        phi = self.coordinates[modality][self.index.get_indexer(items)]
        known = torch.nn.functional.pad(is_known, (0, len(items) - len(is_known)))
        left, right = ridge_factors(phi, known, PENALTY)
        return LowRank(self.weights[modality] * left[: len(is_known)], right)

    def cosines(self, words: str, items: pd.Index) -> Tensor:
        ((modality, unit),) = self.searched.items()
        query = normalize(torch.tensor(self.encoders[modality].encode_words(words))[None])
        return (query @ unit.T)[:, self.index.get_indexer(items)]
