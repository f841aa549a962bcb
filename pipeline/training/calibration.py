"""How far each modality, and a new item's score, can be trusted."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from pipeline.kernels.ranking import top_k
from pipeline.models.common.newcomers import TOP, USUAL_SCALE, NewcomerRidge, on_scale_of
from pipeline.models.common.scorers import Scorer
from pipeline.training.metrics import HeldOut

METRIC = "ndcg@20"
SCALES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2)
# An item that is never shown never gets rows, so the largest scale that loses next to nothing wins.
AFFORDABLE_LOSS = 0.001
TRIALS = 3
NEW_SHARE = 0.1
MOST_SCORES = 10_000_000


def calibrated(
    content: NewcomerRidge,
    scorer: Scorer,
    history: sparse.csr_array,
    rows: sparse.csr_array,
) -> NewcomerRidge:
    """With weights and a scale from validation `rows`, while some known items pass for new."""
    items = history.shape[1]
    random = np.random.default_rng(0)
    degrees = np.bincount(history.indices, minlength=items)
    able = np.flatnonzero(np.diff(rows.indptr) * np.diff(history.indptr))
    users = np.sort(random.permutation(able)[: MOST_SCORES // items])
    order = random.permutation(degrees.nonzero()[0])
    count = int(NEW_SHARE * (degrees > 0).sum())
    if not len(users) or count < 2 or not rows[:, order].nnz:
        return content
    history = history[users]
    held_out = HeldOut(rows[users])
    own = scorer.scores(users, history).cpu()
    trials = []
    gains = dict.fromkeys(content.coordinates, 0.0)
    for new in np.sort(order[: TRIALS * count].reshape(TRIALS, -1)):
        is_known = torch.tensor(degrees > 0).index_fill(0, torch.tensor(new), False)
        tables = {m: content.regression(m, is_known).scores(users, history) for m in gains}
        takers = HeldOut(sparse.csr_array(abs(history[:, new]) + (rows[users][:, new] != 0)))
        for modality, table in tables.items():
            lists = top_k(table[takers.users][:, new], TOP)[0].numpy()
            luck = random.random((len(lists), count)).argsort()[:, :TOP]
            if len(lists):
                gains[modality] += takers.mean(lists, METRIC) - takers.mean(luck, METRIC)
        trials.append((torch.tensor(new), tables))
    squares = {m: max(gain, 0) ** 2 + 1e-3 for m, gain in gains.items()}
    weights = {m: x / sum(squares.values()) for m, x in squares.items()}
    totals = np.zeros(len(SCALES))
    for places, tables in trials:
        ridge = torch.stack([weights[m] * table for m, table in tables.items()]).sum(0)
        others = ridge.index_copy(1, places, ridge.mean(1, keepdim=True).expand(-1, count))
        floor, height = on_scale_of(own, others, ridge[:, places], history)
        for number, scale in enumerate(SCALES):
            mixed = own.index_copy(1, places, floor + scale * height)
            totals[number] += held_out.mean(top_k(mixed, TOP, history)[0].numpy(), METRIC)
    scale = np.max(SCALES, where=totals >= (1 - AFFORDABLE_LOSS) * totals.max(), initial=0)
    return replace(content, weights=weights, scale=float(scale) if totals.any() else USUAL_SCALE)
