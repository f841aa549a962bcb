"""A Bayesian factorisation with side features, by Gibbs sampling (after Rendle, 2013).

    rating = μ + Σ_c b_c[context c] + (X_u w_u)[u] + (X_i w_i)[i] + (X_u V_u)[u] · (X_i V_i)[i]

A user's row of X_u holds their id, the items that they rated, and their side features; likewise
for items. A context is a user's day, minute or the like. Each group of weights learns its own
prior, so there is nothing to tune. Predictions are means over the samples.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

RANK = 24
MOST_SWEEPS = 200
FEWEST_SWEEPS = 3
# The Gamma prior of a group's precision.
_SHAPE = 1.0
_RATE = 0.02
_INITIAL_DEVIATION = 0.1
_kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


@dataclass(frozen=True)
class Posterior:
    """For every row, training rows included."""

    lasting: np.ndarray
    """Without the contexts."""
    full: np.ndarray
    deviation: np.ndarray
    user_bias: np.ndarray
    item_bias: np.ndarray


class _Block:
    """Weights for the features of users, of items or of one context. Column 0 is the bias."""

    def __init__(
        self,
        owners: np.ndarray,
        groups: Sequence[sparse.sparray],
        columns: int,
        random: np.random.Generator,
    ) -> None:
        self.owners = owners.astype(np.int32)
        self._random = random
        self._features = sparse.hstack(groups, format="csc", dtype=np.float64)
        self._sizes = np.array([group.shape[1] for group in groups if group.shape[1]])
        self._weights = np.zeros((columns, self._features.shape[1]))
        ids = groups[0].shape[1]
        self._weights[1:, :ids] = random.normal(0, _INITIAL_DEVIATION, (columns - 1, ids))
        self._precisions = np.full((columns, len(self._sizes)), _INITIAL_DEVIATION**-2)
        self.values = np.ascontiguousarray((self._features @ self._weights.T).T)

    def sample(self, column: int, other: "_Block | None", errors: np.ndarray, noise: float) -> None:
        """One column, given all else. Without `other`, its partner is 1."""
        x = self._features
        weights = self._weights[column]
        partner = (other.values[column], other.owners) if other else (np.ones(1), self.owners[:0])
        priors = np.repeat(self._precisions[column], self._sizes) / noise
        draws = self._random.standard_normal(len(weights)) / np.sqrt(noise)
        _sweep(
            x.indptr,
            x.indices,
            x.data,
            weights,
            priors,
            draws,
            self.values[column],
            self.owners,
            *partner,
            errors,
        )
        squares = np.add.reduceat(weights**2, np.cumsum(self._sizes) - self._sizes)
        shape = _SHAPE + self._sizes / 2
        rate = _RATE + squares / 2
        self._precisions[column] = self._random.standard_gamma(shape) / rate


def factorise(
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    contexts: Sequence[np.ndarray],
    user_sides: Sequence[np.ndarray],
    item_sides: Sequence[np.ndarray],
    seconds: float,
    seed: int,
) -> Posterior:
    """The first rows are those of `ratings`, which has mean 0 and deviation 1."""
    random = np.random.default_rng(seed)
    train = slice(len(ratings))
    shape = len(user_sides[0]), len(item_sides[0])
    rated = sparse.csr_array((np.ones(len(ratings)), (users[train], items[train])), shape).sign()
    user = _Block(users, _feature_groups(rated, user_sides), RANK + 1, random)
    item = _Block(items, _feature_groups(rated.T.tocsr(), item_sides), RANK + 1, random)
    moments = [_Block(x, [sparse.eye_array(x.max() + 1)], 1, random) for x in contexts]

    errors = ratings - _lasting(user, item)[train]
    sums = np.zeros((5, len(users)))
    samples = 0
    for sweep in range(1, MOST_SWEEPS + 1):
        noise = random.gamma(_SHAPE + len(errors) / 2) / (1 + np.square(errors).sum() / 2)
        for block in (user, item, *moments):
            block.sample(0, None, errors, noise)
        for column in range(1, RANK + 1):
            user.sample(column, item, errors, noise)
            item.sample(column, user, errors, noise)
        if sweep == 1:  # It may have compiled the kernel, which must not cost this part its sweeps.
            start = time.perf_counter()
        progress = max(sweep / MOST_SWEEPS, (time.perf_counter() - start) / seconds)
        if progress > 0.1:
            lasting = _lasting(user, item)
            full = lasting + sum(block.values[0, block.owners] for block in moments)
            parts = lasting, full, full**2, user.values[0, users], item.values[0, items]
            for total, part in zip(sums, parts, strict=True):
                total += part
            samples += 1
        if progress >= 1 and sweep >= FEWEST_SWEEPS:
            break
    lasting, full, square, user_bias, item_bias = sums / samples
    return Posterior(lasting, full, np.sqrt(np.abs(square - full**2)), user_bias, item_bias)


def _feature_groups(rated: sparse.csr_array, sides: Sequence[np.ndarray]) -> list[sparse.sparray]:
    counts = np.diff(rated.indptr)
    history = sparse.diags_array(np.maximum(counts, 1) ** -0.5) @ rated
    activity = np.log1p(counts)[:, None]
    dense = [np.hstack([np.ones_like(activity), activity - activity.mean()]), *sides]
    return [sparse.eye_array(len(counts)), history, *map(sparse.csc_array, dense)]


def _lasting(user: _Block, item: _Block) -> np.ndarray:
    return _products(user.values.T.copy(), item.values.T.copy(), user.owners, item.owners)


@_kernel
def _products(p: np.ndarray, q: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    out = np.empty(len(users))
    for row in range(len(users)):
        u, i = users[row], items[row]
        total = p[u, 0] + q[i, 0]
        for column in range(1, p.shape[1]):
            total += p[u, column] * q[i, column]
        out[row] = total
    return out


@_kernel
def _sweep(
    starts: np.ndarray,
    holders: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
    draws: np.ndarray,
    values: np.ndarray,
    owners: np.ndarray,
    partner_values: np.ndarray,
    partners: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Draw each weight in turn. Sums by owner spare each weight a pass over the ratings."""
    curvature = np.zeros(len(values))
    slope = np.zeros(len(values))
    before = values.copy()
    for row in range(len(errors)):
        partner = partner_values[partners[row]] if len(partners) else 1.0
        curvature[owners[row]] += partner * partner
        slope[owners[row]] += partner * errors[row]
    for feature in range(len(weights)):
        precision = priors[feature]
        pull = -priors[feature] * weights[feature]
        for k in range(starts[feature], starts[feature + 1]):
            precision += x[k] * x[k] * curvature[holders[k]]
            pull += x[k] * slope[holders[k]]
        step = pull / precision + draws[feature] / np.sqrt(precision)
        weights[feature] += step
        for k in range(starts[feature], starts[feature + 1]):
            values[holders[k]] += step * x[k]
            slope[holders[k]] -= step * x[k] * curvature[holders[k]]
    change = values - before
    for row in range(len(errors)):
        partner = partner_values[partners[row]] if len(partners) else 1.0
        errors[row] -= change[owners[row]] * partner
