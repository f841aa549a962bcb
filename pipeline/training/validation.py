"""The score by which epochs and settings are chosen."""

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
        self.cutoff = int(metric.split("@")[1])

    def __call__(self, scorer: Scorer) -> float:
        lists = scorer.rank(self.held_out.users, self.history, self.history, self.cutoff)
        return self.held_out.mean(lists.items, self.metric)
