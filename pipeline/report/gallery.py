"""Samples to look at: items with their nearest neighbours, and customers with their lists."""

import base64
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from pipeline.report.summary import Customer, Gallery
from pipeline.store.features import FeatureStore
from pipeline.store.thumbnails import thumbnail

# Where the samples stand in the order of popularity.
SAMPLE_PLACES = (0, 0.05, 0.3)
CUSTOMER_PLACES = (0.2, 0.5, 0.8)
NEIGHBOURS = 4
SHOWN = 5
THUMBNAIL_PIXELS = 128


def build_gallery(
    items: pd.Index,
    popularity: np.ndarray,
    stores: Mapping[str, FeatureStore],
    with_vectors: Mapping[str, pd.Index],
    titles: pd.Series,
    pictures: Iterable[tuple[str, bytes]],
    customers: list[Customer],
    raced: dict[str, dict[str, list[str]]],
) -> Gallery:
    """`with_vectors` names the items that have their own, in each modality that some lack."""
    ranked = items[np.argsort(-popularity, kind="stable")]
    neighbours = {}
    for modality, store in stores.items():
        own = ranked[ranked.isin(with_vectors.get(modality, ranked))]
        samples = [int(place * len(own)) for place in SAMPLE_PLACES if len(own)]
        neighbours[modality] = _nearest(store.vectors(own), samples, own)
    every = [*neighbours.values(), *raced.values()]
    shown = {x for lists in every for k, near in lists.items() for x in (k, *near)}
    shown |= {x for own in customers for row in (own.history, *own.lists.values()) for x in row}
    return Gallery(
        neighbours=neighbours,
        raced=raced,
        customers=customers,
        titles={item: titles[item][:200] or item for item in sorted(shown)},
        thumbnails={item: _thumbnail(content) for item, content in pictures if item in shown},
    )


def sample_customers(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """The training rows of a light, a typical and a heavy user. No score picks them."""
    counts = train.loc[train["user_id"].isin(test["user_id"].unique()), "user_id"].value_counts(
        sort=False
    )
    users = counts.sort_index().sort_values(kind="stable").index
    return train[
        train["user_id"].isin([users[int(x * len(users))] for x in CUSTOMER_PLACES if len(users)])
    ]


def customers(
    train: pd.DataFrame, test: pd.DataFrame, lists: Mapping[str, pd.DataFrame]
) -> list[Customer]:
    def items(rows: pd.DataFrame, user: object) -> list[str]:
        return rows.loc[rows["user_id"] == user, "item_id"].tolist()

    found = []
    for user, count in train["user_id"].value_counts(ascending=True).items():
        own = {model: items(frame, user)[:SHOWN] for model, frame in lists.items()}
        taken = {x for row in own.values() for x in row}.intersection(items(test, user))
        history = items(train, user)[-SHOWN:]
        found.append(Customer(rows=count, history=history, lists=own, taken=sorted(taken)))
    return found


def _nearest(x: np.ndarray, samples: list[int], items: pd.Index) -> dict[str, list[str]]:
    closeness = x[samples] @ x.T / np.sqrt(np.einsum("ij,ij->i", x, x)).clip(1e-12)
    orders = np.argsort(-closeness, kind="stable")
    return {
        items[sample]: items[order[order != sample][:NEIGHBOURS]].tolist()
        for sample, order in zip(samples, orders, strict=True)
    }


def _thumbnail(content: bytes) -> str:
    return base64.b64encode(thumbnail(content, THUMBNAIL_PIXELS)).decode()
