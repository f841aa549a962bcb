"""A few items with their nearest neighbours, to show what an extractor takes for alike."""

import base64
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from pipeline.report.summary import Gallery
from pipeline.store.features import FeatureStore
from pipeline.store.thumbnails import thumbnail

# Where the samples stand in the order of popularity.
SAMPLE_PLACES = (0, 0.05, 0.3)
NEIGHBOURS, THUMBNAIL_PIXELS = 4, 128


def build_gallery(
    items: pd.Index,
    popularity: np.ndarray,
    stores: Mapping[str, FeatureStore],
    titles: pd.Series,
    pictures: Iterable[tuple[str, bytes]],
) -> Gallery:
    if not stores:
        return Gallery()
    order = np.argsort(-popularity, kind="stable")
    samples = [order[int(place * len(items))] for place in SAMPLE_PLACES]
    neighbours = {m: _nearest(store.vectors(items), samples, items) for m, store in stores.items()}
    shown = {x for lists in neighbours.values() for k, near in lists.items() for x in (k, *near)}
    return Gallery(
        neighbours=neighbours,
        titles={item: titles[item][:200] or item for item in sorted(shown)},
        thumbnails={item: _thumbnail(content) for item, content in pictures if item in shown},
    )


def _nearest(x: np.ndarray, samples: list[int], items: pd.Index) -> dict[str, list[str]]:
    closeness = x[samples] @ x.T / np.sqrt(np.einsum("ij,ij->i", x, x)).clip(1e-12)
    orders = np.argsort(-closeness, kind="stable")
    return {
        items[sample]: items[order[order != sample][:NEIGHBOURS]].tolist()
        for sample, order in zip(samples, orders, strict=True)
    }


def _thumbnail(content: bytes) -> str:
    return base64.b64encode(thumbnail(content, THUMBNAIL_PIXELS)).decode()
