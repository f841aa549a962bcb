"""The score by which epochs and settings are chosen."""

from scipy import sparse

from pipeline.messages.errors import UserError
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Lists, Scorer
from pipeline.training.metrics import HeldOut


class Validation:
    def __init__(self, data: TrainingData, rows: sparse.csr_array, metric: str) -> None:
        self.metric = metric
        self.held_out = HeldOut(rows)
        self.rows = rows
        if not len(self.held_out.users):
            raise UserError("No user who counts has a validation row. Choose another split.method.")
        self.cutoff = int(metric.split("@")[1])
        self._data = data
        self._last: tuple[Scorer, Lists] | None = None

    def __call__(self, scorer: Scorer) -> float:
        return self.held_out.mean(self.lists(scorer).items, self.metric)

    def lists(self, scorer: Scorer) -> Lists:
        """For the users who have a validation row."""
        users = self.held_out.users
        data = self._data
        if self._last is None or self._last[0] is not scorer:
            history = data.shown_to(scorer)[users]
            lists = scorer.rank(users, history, data.masked[users], self.cutoff, data.unlisted)
            self._last = scorer, lists
        return self._last[1]
