"""Whether a trained model is so far behind a baseline that more work on it is wasted."""

import numpy as np

from pipeline.models.common.blending.experts import Experts
from pipeline.models.common.blending.order import Order, with_decay
from pipeline.models.common.scorers import Scorer
from pipeline.training.job import Job

# A search or a lucky seed seldom gains more than this share.
_REACH = 0.1
# A one-sided test at 5%.
_STANDARD_ERRORS = 1.645
_NEIGHBOURS = 100
_LAST = 0.2


def far_ahead(job: Job, scorer: Scorer) -> str | None:
    """The name of such a baseline, by a paired test over the validation users."""
    judge = job.validation

    def scores(own: Scorer) -> np.ndarray:
        return judge.held_out.per_user(judge.lists(own).items, judge.metric)

    hoped = (1 + _REACH) * scores(scorer)
    for name, baseline in _baselines(job).items():
        gaps = scores(baseline) - hoped
        if gaps.mean() > _STANDARD_ERRORS * gaps.std() / len(gaps) ** 0.5:
            return name
    return None


def _baselines(job: Job) -> dict[str, Scorer]:
    """They take about a second, and need no other stage."""
    data = job.data
    found = {"item neighbours": Experts(data, _NEIGHBOURS).co_occurrence()}
    if data.foretells:
        order = Order(data)
        found["recent best-sellers"] = order.recent_popularity()
        found["what usually comes next"] = with_decay(order.forward, _LAST)
    return found
