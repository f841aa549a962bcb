"""Neighbour lists through the cache, keyed by the features themselves and the search's code."""

import hashlib
from functools import cache

from safetensors.torch import load, save
from torch import Tensor

from pipeline.kernels.neighbours import nearest_neighbours
from pipeline.models.common.content import Neighbours
from pipeline.store import fingerprints
from pipeline.store.cache import Cache, Entry

# One search at this depth serves every built-in model.
_DEPTH = 40


@cache
def _search_code() -> str:
    return fingerprints.code(fingerprints.PACKAGE / "kernels/neighbours.py")


def cached_neighbours(features: Tensor, k: int) -> Neighbours:
    k = max(k, _DEPTH)
    content = hashlib.sha256(features.cpu().contiguous().numpy().data).hexdigest()
    key = f"{content}/{tuple(features.shape)}/{k}/{_search_code()}"
    with Cache("neighbours") as kept:
        entry = kept.get([key]).get(key)
        if entry is None:
            items, cosines = nearest_neighbours(features, k)
            entry = Entry(save({"items": items.int().cpu(), "cosines": cosines.cpu()}))
            kept.put({key: entry})
    lists = load(entry.value)
    return lists["items"].long().to(features.device), lists["cosines"].to(features.device)
