"""Blend's experts for what follows what, and for what is recent."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from scipy import sparse

from pipeline.kernels.item_weights import pruned_product
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank, SameForAll, Scorer, SparseWeights

STEPS, STEP_DECAY, KEEP, NEAR, RANK = 8, 0.75, 200, 50, 96
DECAYS = {"": 1, ", recent": 0.7, ", last": 0.2}

Builders = dict[str, Callable[[], Scorer]]


def order_experts(
    data: TrainingData, graphs: Mapping[str, sparse.csr_array], others: Builders
) -> Builders:
    """`others` know no order, and join as they would score the end of a history."""

    @cache
    def counts() -> sparse.csr_array:
        """Each pair (i, then j) adds STEP_DECAY^(steps between them)."""
        (users, items), total = data.sequences, sparse.csr_array((data.items, data.items))
        for step in range(1, STEPS + 1):
            same = users[:-step] == users[step:]
            pairs = items[:-step][same], items[step:][same]
            total += sparse.csr_array(
                (np.full(same.sum(), STEP_DECAY ** (step - 1)), pairs), total.shape
            )
        return total

    def damped(x: sparse.sparray, keep: int = KEEP) -> sparse.csr_array:
        d = np.maximum(data.item_degrees, 1)
        return pruned_product(
            sparse.diags_array(d**-0.5, format="csr"), (x * d**-0.2).tocsr(), keep
        )

    near = cache(lambda: damped(counts() + 0.6 * counts().T, NEAR))
    matrices: dict[str, Callable[[], sparse.csr_array]] = {
        "forward": lambda: damped(counts()),
        "backward": lambda: damped(counts().T),
        "two hops": lambda: pruned_product(near(), near(), KEEP),
    }
    for m, s in graphs.items():
        matrices[f"{m}, then order"] = partial(lambda s: pruned_product(s, near(), KEEP), s)
        matrices[f"order, then {m}"] = partial(lambda s: pruned_product(near(), s, KEEP), s)
    own = {name: cache(partial(lambda x: SparseWeights(x()), x)) for name, x in matrices.items()}
    return {
        f"{name}{label}": partial(_with_decay, build, decay)
        for name, build in (own | others).items()
        for label, decay in DECAYS.items()
        if decay != 1 or name in ("forward", "backward")
    } | {"recent popularity": lambda: SameForAll(torch.tensor(data.recent_degrees**0.7))}


def again_experts(data: TrainingData) -> Builders:
    """Each user's own items."""
    own = SparseWeights(sparse.eye_array(data.items, dtype=np.float32, format="csr"))
    decays = DECAYS if data.has_times else {"": 1}
    return {f"again{label}": partial(replace, own, decay=x) for label, x in decays.items()}


def _with_decay(build: Callable[[], Scorer], decay: float) -> Scorer:
    expert = build()
    if isinstance(expert, LowRank):  # Its strongest directions come last.
        left, right = expert.left[:, -RANK:], expert.right[-RANK:]
        return LowRank(left.contiguous(), right.contiguous(), decay)
    assert isinstance(expert, SparseWeights)
    return replace(expert, decay=decay)
