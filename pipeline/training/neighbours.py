"""Neighbour lists through the cache, keyed by the features themselves."""

import hashlib

from safetensors.torch import load, save
from torch import Tensor

from pipeline.kernels.neighbours import nearest_neighbours
from pipeline.models.common.content import Neighbours
from pipeline.store.cache import Cache, Entry

# One search at this depth serves every built-in model.
_DEPTH = 40


def cached_neighbours(features: Tensor, k: int) -> Neighbours:
    k = max(k, _DEPTH)
    content = hashlib.sha256(features.cpu().contiguous().numpy().data).hexdigest()
    key = f"{content}/{tuple(features.shape)}/{k}"
    with Cache("neighbours") as cache:
        entry = cache.get([key]).get(key)
        if entry is None:
            items, cosines = nearest_neighbours(features, k)
            entry = Entry(save({"items": items.int().cpu(), "cosines": cosines.cpu()}))
            cache.put({key: entry})
    lists = load(entry.value)
    return lists["items"].long().to(features.device), lists["cosines"].to(features.device)
