"""The score by which epochs and settings are chosen."""

import numpy as np
from scipy import sparse

from pipeline.errors import UserError
from pipeline.evaluation.metrics import HeldOut
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer


class Validation:
    def __init__(self, data: TrainingData, rows: sparse.csr_array, metric: str) -> None:
        self.metric, self.held_out, self.rows = metric, HeldOut(rows), rows
        if not len(self.held_out.users):
            raise UserError("No user who counts has a validation row. Choose another split.method.")
        self.history = data.history[self.held_out.users]
        self.cutoff, self._unlisted = int(metric.split("@")[1]), data.unlisted

    def __call__(self, scorer: Scorer) -> float:
        return 100 * float(self.per_user(scorer).mean())

    def per_user(self, scorer: Scorer) -> np.ndarray:
        users, history = self.held_out.users, self.history
        lists = scorer.rank(users, history, history, self.cutoff, self._unlisted)
        return self.held_out.per_user(lists.items, self.metric)
