"""The items' features as a saved model keeps them: enough to place new items, and to search."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.datasets.options import DownloadOptions
from pipeline.extractors.given import given_vectors
from pipeline.extractors.precomputed import checked
from pipeline.kernels.dense import linear
from pipeline.kernels.rows import normalize
from pipeline.messages.errors import UserError
from pipeline.models.common.closed_forms import KernelMap
from pipeline.models.common.newcomers import USUAL_SCALE, NewcomerRidge
from pipeline.saved.encoders import Encoder
from pipeline.saved.provenance import require_made_by
from pipeline.store.features import CHUNK_ITEMS, Chunk
from pipeline.store.savable import Savable

RANK = 256
# A vector that moved by less than this share of its length has only been rounded otherwise.
_ROUNDING = 0.01
_LEAST_SHARE = 0.1

# Some items, and their vectors.
Vectors = tuple[pd.Index, np.ndarray]


@dataclass(frozen=True)
class ItemContent(Savable, saved_as="ItemContent"):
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
        maps = {}
        coordinates = {}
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

    def ridge(self, items: pd.Index) -> NewcomerRidge:
        """An item without content has zeros."""
        places = self.index.get_indexer(items)
        has_content = torch.from_numpy(places >= 0)[:, None]
        coordinates = {m: x[places] * has_content for m, x in self.coordinates.items()}
        return NewcomerRidge(coordinates, self.weights, self.scale)

    def cosines(self, words: str, items: pd.Index) -> Tensor:
        ((modality, unit),) = self.searched.items()
        query = normalize(torch.tensor(self.encoders[modality].encode_words(words))[None])
        places = self.index.get_indexer(items)
        return (query @ unit.T)[:, places].masked_fill(torch.from_numpy(places < 0), -torch.inf)

    def refreshed(
        self,
        ids: pd.Index,
        products: pd.DataFrame,
        folder: str | None,
        features: Mapping[str, Any],
        download: DownloadOptions | None,
    ) -> tuple["ItemContent", pd.Index]:
        """With those of these items whose content is new or has changed, and which they are.

        A modality's vectors come from `features`, or else from its encoder.
        """
        if unknown := features.keys() - self.maps.keys():
            raise UserError(
                f"The model has no modality {min(unknown)}. Valid: {', '.join(self.maps)}"
            )
        encoders = dict(self.encoders)
        found: dict[str, Vectors] = {}
        for modality in self.maps:
            if modality in features:
                require_made_by(encoders.get(modality), features[modality], modality)
                chunks = given_vectors(features[modality], pd.Index(products["item_id"]), modality)
                if vectors := _joined(list(checked(chunks, ids, modality))):
                    found[modality] = self._changed(modality, vectors)
            elif modality in encoders:
                own = products[products["item_id"].isin(ids)]
                encoded, encoders[modality] = encoders[modality].encode_changed(
                    own, self.index, folder, download or DownloadOptions()
                )
                if vectors := _joined(encoded):
                    found[modality] = vectors
        changed = pd.Index([x for own, _ in found.values() for x in own], dtype="str").unique()
        content = self._with_vectors(changed, found) if len(changed) else self
        return replace(content, encoders=encoders), changed

    def _changed(self, modality: str, vectors: Vectors) -> Vectors:
        """Without the vectors that it has already."""
        ids, x = vectors
        places = self.index.get_indexer(ids)
        is_known = places >= 0
        new = normalize(self._mapped(modality, x[is_known]))
        old = normalize(self.coordinates[modality][places[is_known]])
        is_same = np.zeros(len(ids), bool)
        is_same[is_known] = ((new - old).norm(dim=1) < _ROUNDING).numpy()
        if 2 * is_known.sum() > len(self.items) and 10 * is_same.sum() < is_known.sum():
            raise UserError(
                f"These {modality} vectors are not those that the model was fitted with: only "
                f"{is_same.sum():,} of {is_known.sum():,} known items have the same. Encode them "
                "with the same extractor, or fit the model again."
            )
        return ids[~is_same], x[~is_same]

    def _mapped(self, modality: str, x: np.ndarray) -> Tensor:
        if x.shape[1] != (width := len(self.maps[modality].mean)):
            raise UserError(
                f"The model's {modality} vectors have {width} values, and these have "
                f"{x.shape[1]}. Encode them with the same extractor."
            )
        return torch.cat([*map(self.maps[modality].precisely, torch.tensor(x).split(CHUNK_ITEMS))])

    def _with_vectors(self, ids: pd.Index, vectors: Mapping[str, Vectors]) -> "ItemContent":
        """Where an item lacks a modality, its others count for more."""
        index = self.index.append(ids.difference(self.index))

        def grown(x: Tensor) -> Tensor:
            return torch.cat([x, x.new_zeros(len(index) - len(x), x.shape[1])])

        def shares() -> Tensor:
            present = [self.weights[m] * x[changed].any(1) for m, x in coordinates.items()]
            return torch.stack(present).sum(0).clamp(min=_LEAST_SHARE)[:, None]

        coordinates = {m: grown(x) for m, x in self.coordinates.items()}
        searched = {m: grown(x) for m, x in self.searched.items()}
        changed = index.get_indexer(ids)
        before = shares()
        for x in coordinates.values():
            x[changed] *= before
        for modality, (own, values) in vectors.items():
            places = index.get_indexer(own)
            coordinates[modality][places] = self._mapped(modality, values)
            if modality in searched:
                searched[modality][places] = normalize(torch.tensor(values))
        after = shares()
        for x in coordinates.values():
            x[changed] /= after
        return replace(self, items=index.tolist(), coordinates=coordinates, searched=searched)


def _joined(chunks: list[Chunk]) -> Vectors | None:
    if not chunks:
        return None
    ids = pd.Index([item for some, _ in chunks for item in some], dtype="str")
    return ids, np.concatenate([x for _, x in chunks])
