"""What nearby training rows say about a row: near in taste, in content or in time."""

import numba
import numpy as np
import pandas as pd

# A longer history is thinned, so that the work stays linear in the rows.
LONGEST_HISTORY = 1000
_SIMILARITY_SHRINKAGE = 30
_kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


class Histories:
    """The training rows of each user, or of each item. They are the first `count` rows."""

    def __init__(self, owners: np.ndarray, count: int) -> None:
        self.owners = owners
        self.queries = np.arange(count, len(owners))
        place = pd.Series(owners[:count]).groupby(owners[:count]).cumcount().to_numpy()
        kept = np.flatnonzero(place < LONGEST_HISTORY)
        self.rows = kept[np.argsort(owners[kept], kind="stable")]
        self.starts = np.searchsorted(owners[self.rows], np.arange(owners.max() + 2))


def by_taste(own: Histories, other: Histories, residuals: np.ndarray) -> np.ndarray:
    """With `own` the users: their residuals on items that others rated like this one."""
    queries = own.queries[np.argsort(other.owners[own.queries], kind="stable")]
    sides = [(x.owners, x.starts, x.rows) for x in (own, other)]
    return _by_taste(*sides[0], *sides[1], queries, residuals)


def by_content(
    users: Histories, items: np.ndarray, vectors: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The user's residuals, weighted by the cosine of the items' unit vectors."""
    return _by_content(users.owners, users.starts, users.rows, items, vectors, residuals)


def by_time(
    own: Histories, times: np.ndarray, scales: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """For each scale in seconds, the weighted residual and the weight. Then the nearest gaps."""
    return _by_time(own.owners, own.starts, own.rows, times, scales, residuals)


@_kernel
def _by_taste(
    users: np.ndarray,
    user_starts: np.ndarray,
    user_rows: np.ndarray,
    items: np.ndarray,
    item_starts: np.ndarray,
    item_rows: np.ndarray,
    queries: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    out = np.zeros((len(queries), 2))
    products, overlap = np.zeros(len(item_starts)), np.zeros(len(item_starts))
    current = -1
    touched = [0]  # numba needs an element to know the list's type.
    for query in queries:
        if items[query] != current:
            for item in touched:
                products[item] = overlap[item] = 0
            current = items[query]
            touched.clear()
            for row in item_rows[item_starts[current] : item_starts[current + 1]]:
                for near in user_rows[user_starts[users[row]] : user_starts[users[row] + 1]]:
                    if overlap[items[near]] == 0:
                        touched.append(items[near])
                    products[items[near]] += residuals[row] * residuals[near]
                    overlap[items[near]] += 1
        total = weight = 0.0
        for row in user_rows[user_starts[users[query]] : user_starts[users[query] + 1]]:
            similarity = max(
                0, products[items[row]] / (overlap[items[row]] + _SIMILARITY_SHRINKAGE)
            )
            total += similarity**2 * residuals[row]
            weight += similarity**2
        out[query - len(residuals)] = total / (weight + 0.05), weight
    return out


@_kernel
def _by_content(
    users: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    vectors: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    out = np.zeros((len(users) - len(residuals), 2))
    for query in range(len(residuals), len(users)):
        total = weight = 0.0
        for row in rows[starts[users[query]] : starts[users[query] + 1]]:
            cosine = 0.0
            for k in range(vectors.shape[1]):
                cosine += vectors[items[query], k] * vectors[items[row], k]
            total += max(0, cosine) ** 4 * residuals[row]
            weight += max(0, cosine) ** 4
        out[query - len(residuals)] = total / (weight + 0.5), weight
    return out


@_kernel
def _by_time(
    owners: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    scales: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    out = np.zeros((len(owners) - len(residuals), 2 * len(scales) + 4))
    for query in range(len(residuals), len(owners)):
        totals, weights = np.zeros(len(scales)), np.zeros(len(scales))
        before = after = np.inf
        earlier = later = 0.0
        for row in rows[starts[owners[query]] : starts[owners[query] + 1]]:
            gap = times[query] - times[row]
            for k in range(len(scales)):
                weight = 1 / (1 + (gap / scales[k]) ** 2)
                totals[k] += weight * residuals[row]
                weights[k] += weight
            if 0 < gap < before:
                before = gap
                earlier = residuals[row]
            elif 0 < -gap < after:
                after = -gap
                later = residuals[row]
        found = out[query - len(residuals)]
        found[: len(scales)] = totals / (weights + 1)
        found[len(scales) : -4] = weights
        found[-4:] = min(before, 1e12), min(after, 1e12), earlier, later
    return out
