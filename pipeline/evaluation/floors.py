"""What popularity and chance score on a run's test rows, whether or not it lists such models."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.evaluation.significance import Scores, over_users

CHANCE_DRAWS = 20


def popular_ranks(
    rows: pd.DataFrame, catalogue: Catalogue, popularity: np.ndarray, hidden: sparse.csr_array
) -> pd.DataFrame:
    """Each row's `rank` in its user's list of the most taken items, which lacks `hidden`."""
    user = catalogue.users.get_indexer(rows["user_id"]).astype(np.int64)
    item = catalogue.items.get_indexer(rows["item_id"])
    places = np.argsort(np.argsort(-popularity, kind="stable"))
    entries = hidden.tocoo()
    skipped = np.sort(entries.row.astype(np.int64) << 32 | places[entries.col])
    ahead = np.searchsorted(skipped, user << 32 | places[item]) - np.searchsorted(
        skipped, user << 32
    )
    return _listed(rows, np.where(item >= 0, 1 + places[item] - ahead, 0))


def chance_ranks(rows: pd.DataFrame, candidates: int) -> Iterator[pd.DataFrame]:
    """The same for several random lists."""
    random = np.random.default_rng(0)
    for _ in range(CHANCE_DRAWS):
        yield _listed(rows, 1 + random.integers(candidates, size=len(rows)))


def _listed(rows: pd.DataFrame, ranks: np.ndarray) -> pd.DataFrame:
    """A rank is stored in 16 bits, and no list is that long."""
    found = rows.filter(["window", "user_id", "item_id"]).assign(rank=ranks)
    found = found.drop_duplicates(found.columns.drop("rank"))
    return found[found["rank"] < 2**15]


def unbeaten(scores: Scores, floors: dict[str, Scores]) -> str | None:
    """The lowest floor that these scores are not shown to be above."""
    for name, floor in sorted(floors.items(), key=lambda x: x[1].value):
        if over_users(floor, scores).low <= 0:
            return name
    return None
