"""A metric on parts of the test rows: by the items' popularity and by the users' activity."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from pipeline.training.metrics import HeldOut, is_head

NEW_USERS = "new users"


def slices(
    train: sparse.csr_array,
    test: sparse.csr_array,
    by_time: bool = False,
    lacking: Mapping[str, np.ndarray] | None = None,
) -> dict[str, HeldOut]:
    """By name, without empty ones. Lists stay as they are; only the answers are narrowed.

    `lacking` is true, by modality, for the items that have no vector of their own.
    """
    # Items outside the catalogue have further columns in `test`.
    popularity = np.pad(train.sum(0), (0, test.shape[1] - train.shape[1]))
    head = np.pad(is_head(train.sum(0)), (0, test.shape[1] - train.shape[1])) & (popularity > 0)
    entries = test.tocoo()
    user, item = entries.coords
    masks = {
        "unseen items": popularity[item] == 0,
        "long-tail items": (popularity[item] > 0) & ~head[item],
        "popular items": head[item],
    }
    activity = np.diff(train.indptr)
    masks["users with no rows"] = activity[user] == 0
    low = 1
    known = activity[np.unique(user[activity[user] > 0])]
    for high in np.unique(
        np.quantile(known, [1 / 3, 2 / 3, 1], method="lower") if len(known) else []
    ):
        span = f"{low}–{high}" if high > low else f"{low}"
        masks[f"users with {span} rows"] = (low <= activity[user]) & (activity[user] <= high)
        low = high + 1
    if by_time:  # Thirds by activity would differ from window to window.
        users = {"returning users": activity[user] > 0, NEW_USERS: activity[user] == 0}
        items = {"known items": popularity[item] > 0, "new items": popularity[item] == 0}
        masks = users | items | {key: masks[key] for key in ("long-tail items", "popular items")}
    for modality, lacks in (lacking or {}).items():
        masks[f"items without {modality}"] = np.pad(lacks, (0, test.shape[1] - len(lacks)))[item]
    return {
        name: HeldOut(sparse.csr_array((entries.data[kept], (user[kept], item[kept])), test.shape))
        for name, kept in masks.items()
        if kept.any()
    }
