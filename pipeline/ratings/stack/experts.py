"""The stack's first level: what recommenders fitted on some rows say about others."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale, normalize

from pipeline.ratings.stack import neighbours
from pipeline.ratings.stack.factorisation import factorise
from pipeline.ratings.worker.task import Task

DAY = 86_400
SESSIONS = (1, 60, 900, DAY, 60 * DAY)
USER_SCALES = np.array([0.3, 5, 30, 300, DAY, 60 * DAY])
ITEM_SCALES = np.array([30 * DAY, 700 * DAY], dtype=float)
CONTENT_WIDTH = 32


class RatingExperts:
    def __init__(self, task: Task, ratings: np.ndarray) -> None:
        """`ratings` are the task's, with mean 0 and deviation 1."""
        self._task = task
        self._ratings = ratings
        # Windows are numbered over all rows; one without a training row keeps its prior.
        self._contexts = [_groups(task.users, task.times // span) for span in SESSIONS]
        self._pairs = _groups(task.users, task.items)
        modalities = np.split(task.content, task.content_widths.cumsum(), axis=1)[:-1]
        self._content = [_reduced(x, task.seed) for x in modalities]
        self._user_side, self._item_side = map(_scaled, (task.user_side, task.item_side))

    def opinions(self, known: np.ndarray, asked: np.ndarray, seconds: float) -> np.ndarray:
        """A row of numbers for each asked row. The first is the best single prediction."""
        task = self._task
        rows = np.concatenate([known, asked])
        users, items, times = task.users[rows], task.items[rows], task.times[rows]
        ratings = self._ratings[known]
        queries = slice(len(known), None)
        contexts = [x[rows] for x in self._contexts]
        item_sides = [self._item_side, *self._content]
        model = factorise(
            users,
            items,
            ratings,
            contexts,
            user_sides=[self._user_side],
            item_sides=item_sides,
            seconds=seconds,
            seed=task.seed,
        )
        residuals = ratings - (model.user_bias + model.item_bias)[: len(known)]
        errors = ratings - model.lasting[: len(known)]
        by_user, by_item = (neighbours.Histories(x, len(known)) for x in (users, items))
        fitted = model.full, model.lasting, model.deviation, model.user_bias, model.item_bias
        similar = [normalize(x) for x in item_sides if x.size]
        return np.column_stack(
            [
                *(x[queries] for x in fitted),
                neighbours.by_taste(by_user, by_item, residuals),
                neighbours.by_taste(by_item, by_user, residuals),
                neighbours.by_time(by_user, times, USER_SCALES, errors),
                neighbours.by_time(by_user, times, USER_SCALES[:4], ratings)[
                    :, [0, 1, 2, 3, -2, -1]
                ],
                neighbours.by_time(by_item, times, ITEM_SCALES, errors)[:, :4],
                *(neighbours.by_content(by_user, items, x, residuals) for x in similar),
                *(
                    _summary(groups, ratings)
                    for groups in (users, items, self._pairs[rows], contexts[0], contexts[3])
                ),
                _summary(contexts[0], model.lasting[: len(known)])[:, 0] - model.lasting[queries],
                _position(users, times, len(known)),
                _position(items, times, len(known)),
            ]
        )


def _summary(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each asked row, of the known rows in its group. NaN if there are none."""
    known = pd.Series(values).groupby(groups[: len(values)])
    table = known.agg(["mean", "std", "count", "min", "max"])
    return table.reindex(groups[len(values) :]).to_numpy()


def _position(owners: np.ndarray, times: np.ndarray, known: int) -> np.ndarray:
    """Seconds since the owner's first known row, and until the last."""
    return times[known:, None] - _summary(owners, times[:known])[:, -2:]


def _groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.DataFrame({"a": first, "b": second}).groupby(["a", "b"]).ngroup().to_numpy()


def _scaled(side: np.ndarray) -> np.ndarray:
    """Without the id, and between 0 and 1, so that one-hot columns stay sparse."""
    return minmax_scale(side)[:, 1:]


def _reduced(vectors: np.ndarray, seed: int) -> np.ndarray:
    """Unit principal components, and zeros for an item without a vector."""
    known = ~np.isnan(vectors[:, 0])
    width = min(CONTENT_WIDTH, known.sum(), vectors.shape[1])
    reduced = np.zeros((len(vectors), width))
    reduced[known] = PCA(width, random_state=seed).fit_transform(normalize(vectors[known]))
    return normalize(reduced)
